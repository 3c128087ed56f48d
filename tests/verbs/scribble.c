/*
 * A faulty program writes garbage over the memory behind its own context, with requests waiting in both
 * directions. Its peer and the daemon must stay alive, and the peer's memory outside its MR untouched.
 */
#include <sys/mman.h>
#include <sys/wait.h>

#include "support/test.h"

enum { MR_BYTES = 64 * KIB, GUARD = 64 * KIB, REQUESTS = 12 };

/* In the scribbler: the longest mapping of its context's file, found before it maps those of peers. */
static struct {
	uint8_t *start;
	size_t bytes;
} own;

static void find_own_memory(struct endpoint *ep, void *unused)
{
	FILE *maps = must(fopen("/proc/self/maps", "r"));
	char line[512];

	(void)ep;
	(void)unused;
	while (fgets(line, sizeof(line), maps)) {
		char *dash;
		uintptr_t start = strtoull(line, &dash, 16);
		size_t bytes = strtoull(dash + 1, NULL, 16) - start;

		if (strstr(line, "verbena-function") && bytes > own.bytes) {
			own.start = (uint8_t *)start;
			own.bytes = bytes;
		}
	}
	(void)fclose(maps);
	assert_non_null(own.start);
}

static uint32_t garbage(uint64_t *seed, uint32_t old)
{
	const uint32_t choices[] = {
		0,
		UINT32_MAX,
		old + 1,
		old - 1,
		old ^ 1U << random_below(seed, 32),
		(uint32_t)random_next(seed),
	};

	return choices[random_below(seed, COUNT(choices))];
}

/* Anything from one word in thousands to every word, and mostly words that are in use. */
static void scribble(struct endpoint *ep, void *seed)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	uint8_t *resident = private_memory(own.bytes / page);
	uint32_t rarity = 1U << random_below(seed, 9);

	(void)ep;
	assert_ok(mincore(own.start, own.bytes, resident));
	for (size_t n = 0; n < own.bytes / page; n++) {
		uint32_t *words = (uint32_t *)(own.start + n * page);

		for (size_t i = 0; resident[n] & 1 && i < page / sizeof(*words); i++)
			if (random_below(seed, words[i] ? rarity : 16 * rarity) == 0)
				words[i] = garbage(seed, words[i]);
	}
}

static void *guarded_memory(size_t bytes)
{
	uint8_t *memory = private_memory(GUARD + bytes + GUARD);

	pattern_fill(memory, GUARD + bytes + GUARD, PATTERN(1));
	return memory + GUARD;
}

static void post_mixture(struct endpoint *ep)
{
	static const struct request mixture[] = {
		{.opcode = IBV_WR_SEND, .length = 8},
		{.opcode = IBV_WR_RDMA_WRITE, .length = 5000},
		{.opcode = IBV_WR_SEND, .span_count = 3, .spans = {{0, 100}, {200, 100}, {400, 30000}}},
		{.opcode = IBV_WR_RDMA_READ, .length = 5000},
		{.opcode = IBV_WR_SEND_WITH_IMM, .length = 60, .flags = IBV_SEND_INLINE},
		{.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8},
	};

	for (size_t i = 0; i < REQUESTS; i++)
		assert_ok(post_request(ep, &mixture[i % COUNT(mixture)]));
}

static void post_receives(struct endpoint *ep)
{
	for (size_t i = 0; i < REQUESTS; i++)
		post_recv(ep, .length = MR_BYTES);
}

static void meet_scribbler(const struct options *options, uint64_t seed)
{
	struct options faulty = *options;
	struct options sound;
	struct pair p;
	struct ibv_wc wc;

	faulty.bytes = MR_BYTES;
	faulty.channel = true;
	sound = faulty;
	sound.allocate = guarded_memory;
	sound.type = faulty.type == IBV_QPT_XRC_RECV ? IBV_QPT_XRC_SEND : faulty.type;
	p.b = endpoint_open_remote(&faulty);
	endpoint_call(p.b, find_own_memory, NULL, 0);
	p.a = endpoint_open(&sound);
	connect_both(p.a, p.b);
	expect_working(p.a, p.b);
	post_receives(p.b);
	if (faulty.type == IBV_QPT_RC)
		post_mixture(p.b);
	endpoint_call(p.b, scribble, &seed, sizeof(seed));

	if (faulty.type == IBV_QPT_RC)
		post_receives(p.a);
	post_mixture(p.a);
	sleep_ms(2);
	process_kill(p.b->peer.pid);
	move_to(p.a, IBV_QPS_ERR);
	for (size_t i = 0; i < REQUESTS; i++)
		next_completion(p.a, SENDS);
	while (poll_completion(p.a, RECEIVES, &wc))
		;
	pattern_check(p.a->buffer - GUARD, GUARD, PATTERN(1));
	pattern_check(p.a->buffer + MR_BYTES, GUARD, PATTERN(1) + GUARD + MR_BYTES);
	endpoint_close(p.a);
}

struct meeting {
	const struct options *options;
	uint64_t seed;
};

static void run_meeting(void *argument)
{
	const struct meeting *meeting = argument;

	dprintf(STDERR_FILENO, "seed %#lx\n", (unsigned long)meeting->seed);
	alarm(2 * PATIENCE_MS / 1000);
	meet_scribbler(meeting->options, meeting->seed);
}

static const struct options scribblers[] = {
	DEFAULTS(),
	DEFAULTS(.srq = true),
	DEFAULTS(.allocate = memfd_memory),
	DEFAULTS(.type = IBV_QPT_XRC_RECV),
};

TEST_ROWS(garbage_in_a_context_harms_neither_its_peer_nor_the_daemon, scribblers)
{
	struct meeting meeting = {.options = row};
	struct pair bystanders;
	uint64_t seed = test_seed();
	pid_t daemon;

	use_own_fabric();
	bystanders.a = endpoint_open_remote(OPTIONS());
	bystanders.b = endpoint_open_remote(OPTIONS());
	connect_both(bystanders.a, bystanders.b);
	daemon = own_daemon();
	for (uint32_t round = sized(30, 2000); round; round--) {
		meeting.seed = random_next(&seed);
		process_join(process_start(run_meeting, &meeting));
		forget_reasons();
		/* The receive comes late, so this needs the daemon. */
		post(bystanders.a, IBV_WR_SEND, .id = round);
		post_recv(bystanders.b, .id = round);
		expect_recv(bystanders.b, round);
		expect_send(bystanders.a, round);
		assert_int_equal(waitpid(daemon, NULL, WNOHANG), 0);
	}
}
