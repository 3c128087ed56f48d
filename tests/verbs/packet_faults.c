/* Reliable QPs under the fault settings. The PSNs of every endpoint start just short of their wrap. */
#include "support/status.h"
#include "support/test.h"

#define PATIENT(...) OPTIONS(.mtu = IBV_MTU_1024, .timeout = 18, __VA_ARGS__)

static const struct weather {
	const char *loss, *reorder, *duplicate, *corrupt, *delay;
	const char *counter; /* that it must raise */
} weathers[] = {
	{"5%", "", "", "", "", "packets_resent"},
	{"", "10%", "", "", "", "packets_resent"},
	{"", "", "20%", "", "", "packets_sent"},
	{"", "", "", "5%", "", "packets_malformed"},
	{"5%", "5%", "5%", "1%", "100us", "packets_resent"},
};

static void set_weather(const struct weather *weather)
{
	assert_ok(setenv("VERBENA_FAULT_LOSS", weather->loss, 1));
	assert_ok(setenv("VERBENA_FAULT_REORDER", weather->reorder, 1));
	assert_ok(setenv("VERBENA_FAULT_DUPLICATE", weather->duplicate, 1));
	assert_ok(setenv("VERBENA_FAULT_CORRUPT", weather->corrupt, 1));
	assert_ok(setenv("VERBENA_FAULT_DELAY", weather->delay, 1));
	assert_ok(setenv("VERBENA_FAULT_SEED", text("%lu", (unsigned long)test_seed()), 1));
}

/* Every request of a batch has a slot of its own at both ends, and all are in flight at once. */
TEST_ROWS(mixed_requests_arrive_exactly_once_and_in_order, weathers)
{
	enum { BATCH = 32, SLOT = 96 * KIB, COUNTER_AT = BATCH * SLOT };
	static const enum ibv_wr_opcode opcodes[] = {IBV_WR_SEND, IBV_WR_RDMA_WRITE,
						     IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ,
						     IBV_WR_ATOMIC_FETCH_AND_ADD};
	uint64_t seed = test_seed(), additions = 0;

	set_weather(row);

	struct pair p = pair_open(PATIENT(.bytes = COUNTER_AT + 8, .rd_atomic = 4, .dest_rd_atomic = 4));
	uint64_t counted = status_counter(row->counter);

	for (uint64_t round = 0; round < sized(4, 100); round++) {
		struct request batch[BATCH];

		for (size_t i = 0; i < BATCH; i++) {
			enum ibv_wr_opcode opcode = opcodes[random_below(&seed, COUNT(opcodes))];
			bool adds = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
			uint32_t length = adds ? 8 : random_below(&seed, SLOT) >> random_below(&seed, 12);

			batch[i] = (struct request){opcode,
						    round * BATCH + i,
						    i * SLOT,
						    length,
						    adds ? COUNTER_AT : i * SLOT,
						    .compare_add = 1};
			fill(opcode == IBV_WR_RDMA_READ ? p.b : p.a, i * SLOT, length, PATTERN(batch[i].id));
			if (opcode == IBV_WR_SEND || opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
				post_recv(p.b, .id = batch[i].id, .offset = i * SLOT, .length = SLOT);
		}
		for (size_t i = 0; i < BATCH; i++)
			assert_ok(post_request(p.a, &batch[i]));
		for (const struct request *request = batch; request < batch + BATCH; request++) {
			expect_send(p.a, request->id);
			if (request->opcode == IBV_WR_SEND || request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
				assert_int_equal(expect_recv(p.b, request->id).byte_len, request->length);
			if (request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
				assert_int_equal(load_word(p.a, request->offset), additions++);
			else
				expect_data(request->opcode == IBV_WR_RDMA_READ ? p.a : p.b, request->offset,
					    request->length, PATTERN(request->id));
		}
	}
	expect_no_completion(p.b);
	assert_int_equal(load_word(p.b, COUNTER_AT), additions);
	assert_true(status_counter(row->counter) > counted);
}

TEST(a_late_copy_of_a_read_does_not_break_the_qp_once_its_mr_is_gone)
{
	set_weather(&(struct weather){"", "", "100%", "", "", NULL});

	struct pair p = pair_open_local(PATIENT());

	for (int round = 0; round < 50; round++) {
		struct ibv_mr *mr = must(ibv_reg_mr(p.b->pd, p.b->buffer, KIB, IBV_ACCESS_REMOTE_READ));

		post(p.a, IBV_WR_RDMA_READ, .length = 8, .rkey = mr->rkey);
		expect_send(p.a, 0);
		assert_ok(ibv_dereg_mr(mr));
	}
	expect_working(p.a, p.b);
}

TEST(total_loss_ends_in_a_retry_error_that_names_the_settings)
{
	set_weather(&(struct weather){"100%", "", "", "", "", NULL});

	struct pair p = pair_open(IMPATIENT());

	post(p.a, IBV_WR_RDMA_WRITE, .length = 8);
	expect_send_status(p.a, 0, IBV_WC_RETRY_EXC_ERR);
	expect_reason("fault settings");
}

TEST(a_delay_holds_back_the_request_and_its_answer)
{
	set_weather(&(struct weather){"", "", "", "", "15ms", NULL});

	struct pair p = pair_open(PATIENT());
	uint64_t start_ns = now_ns();

	post(p.a, IBV_WR_RDMA_WRITE, .length = 8);
	expect_send(p.a, 0);
	assert_true(now_ns() - start_ns >= 30000000);
}

enum { MESSAGES = 60 };

/* A UC message is one write of each of its bytes, so the buffer shows which were lost. */
static void note_arrivals(void *arrivals)
{
	struct pair p = pair_open_local(PATIENT(.type = IBV_QPT_UC));
	struct ibv_wc wc;

	memset(p.a->buffer, 1, MESSAGES);
	for (size_t i = 0; i < MESSAGES; i++) {
		post(p.a, IBV_WR_RDMA_WRITE, .length = 1, .remote_offset = i);
		expect_send(p.a, 0);
	}
	post_recv(p.b, .length = 0);
	while (!poll_completion(p.b, RECEIVES, &wc)) {
		post(p.a, IBV_WR_SEND, .length = 0);
		expect_send(p.a, 0);
	}
	memcpy(arrivals, p.b->buffer, MESSAGES);
}

TEST(the_seed_decides_which_packets_are_lost)
{
	static const char *const seeds[] = {"7", "7", "8"};
	char(*arrivals)[MESSAGES] = shared_memory(COUNT(seeds) * MESSAGES);

	set_weather(&(struct weather){"50%", "", "", "", "", NULL});
	for (size_t i = 0; i < COUNT(seeds); i++) {
		assert_ok(setenv("VERBENA_FAULT_SEED", seeds[i], 1));
		process_join(process_start(note_arrivals, arrivals[i]));
	}
	assert_memory_equal(arrivals[0], arrivals[1], MESSAGES);
	assert_memory_not_equal(arrivals[0], arrivals[2], MESSAGES);
}
