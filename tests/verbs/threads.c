/* Verbs from many threads at once. `make stress` also runs this under ThreadSanitizer. */
#include <signal.h>
#include <stdatomic.h>

#include "support/test.h"

enum { THREADS = 4 };

struct worker {
	struct pair pair;
	uint32_t index;
	void (*work)(struct pair pair, uint32_t index);
};

static void *run_worker(void *argument)
{
	const struct worker *worker = argument;

	worker->work(worker->pair, worker->index);
	return NULL;
}

static void in_threads(struct pair pair, void (*work)(struct pair pair, uint32_t index))
{
	struct worker workers[THREADS];
	pthread_t threads[THREADS];

	for (uint32_t i = 0; i < THREADS; i++) {
		workers[i] = (struct worker){pair, i, work};
		threads[i] = thread_start(run_worker, &workers[i]);
	}
	for (uint32_t i = 0; i < THREADS; i++)
		thread_join(threads[i]);
}

enum { MESSAGES = 4000, MESSAGE_BYTES = 48 };

static atomic_uchar sent[THREADS * MESSAGES], filled[THREADS * MESSAGES], arrived[THREADS * MESSAGES];

/* Each thread posts its own requests, but polls whichever completions come first. */
static void share_queues(struct pair p, uint32_t index)
{
	for (uint32_t id = index * MESSAGES; id < (index + 1) * MESSAGES; id++) {
		size_t offset = (size_t)id * MESSAGE_BYTES;
		struct ibv_wc wc;

		fill(p.a, offset, MESSAGE_BYTES, PATTERN(id));
		post_recv(p.b, .id = id, .offset = offset, .length = MESSAGE_BYTES);
		post(p.a, IBV_WR_SEND_WITH_IMM, .id = id, .imm = id, .offset = offset,
		     .length = MESSAGE_BYTES);
		wc = next_completion(p.a, SENDS);
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_int_equal(sent[wc.wr_id]++, 0);
		wc = next_completion(p.b, RECEIVES);
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_int_equal(filled[wc.wr_id]++, 0);
		assert_int_equal(arrived[be32toh(wc.imm_data)]++, 0);
		expect_data(p.b, wc.wr_id * MESSAGE_BYTES, MESSAGE_BYTES, PATTERN(be32toh(wc.imm_data)));
	}
}

static const struct options services[] = {
	DEFAULTS(.bytes = MIB),
	DEFAULTS(.bytes = MIB, .extended = true),
	DEFAULTS(.bytes = MIB, .srq = true),
	DEFAULTS(.bytes = MIB, .type = IBV_QPT_XRC_SEND),
};

TEST_ROWS(threads_share_qps_and_cqs_without_loss_or_repetition, services)
{
	in_threads(pair_open_local(row), share_queues);
}

static void build_use_and_destroy(struct pair p, uint32_t index)
{
	for (uint32_t round = sized(60, 3000); round; round--) {
		struct endpoint model = *p.a;
		size_t offset = (size_t)index * 4 * KIB;
		struct endpoint *ep;

		model.pd = must(ibv_alloc_pd(model.context));
		model.send_cq = model.recv_cq = must(ibv_create_cq(model.context, 9, NULL, model.channel, 0));
		register_again(&model, FULL_ACCESS, false);
		ep = endpoint_sibling(&model);
		connect_to(ep, ep->self);
		fill(ep, offset, KIB, PATTERN(round));
		post_recv(ep, .id = round, .offset = offset + KIB, .length = KIB);
		post(ep, IBV_WR_SEND, .offset = offset, .length = KIB, .unsignaled = true);
		expect_recv(ep, round);
		expect_data(ep, offset + KIB, KIB, PATTERN(round));
		destroy_qp(ep);
		deregister(ep);
		assert_ok(ibv_destroy_cq(ep->send_cq));
		assert_ok(ibv_dealloc_pd(ep->pd));
		free(ep);
	}
}

TEST(threads_create_and_destroy_objects_of_one_context)
{
	struct endpoint *ep = endpoint_open(OPTIONS(.channel = true));

	in_threads((struct pair){ep, ep}, build_use_and_destroy);
	endpoint_close(ep);
}

static void open_and_close(struct pair unused, uint32_t index)
{
	(void)unused;
	(void)index;
	for (uint32_t round = sized(5, 200); round; round--) {
		struct pair p = pair_open_local(OPTIONS());

		expect_working(p.a, p.b);
		endpoint_close(p.a);
		endpoint_close(p.b);
	}
}

TEST(threads_race_to_open_the_device)
{
	in_threads((struct pair){0}, open_and_close);
}

enum { RACING_REQUESTS = 60 };

static void post_or_fail(struct pair p, uint32_t index)
{
	for (uint64_t id = 0; id < RACING_REQUESTS; id++) {
		if (index == 0)
			post(p.a, IBV_WR_RDMA_WRITE, .id = id, .length = 8, .remote_offset = 8);
		else if (index == 1)
			post_recv(p.a, .id = id);
		else if (index == 2)
			post(p.b, IBV_WR_SEND, .unsignaled = true);
		else if (id == RACING_REQUESTS / 2)
			move_to(p.a, IBV_QPS_ERR);
		if (id % 8 == 0)
			sched_yield();
	}
}

static void expect_successes_then_flushes(struct endpoint *ep, enum queue queue)
{
	bool flushing = false;

	for (uint64_t id = 0; id < RACING_REQUESTS; id++) {
		struct ibv_wc wc = next_completion(ep, queue);

		flushing |= wc.status != IBV_WC_SUCCESS;
		assert_int_equal(wc.wr_id, id);
		assert_int_equal(wc.status, flushing ? IBV_WC_WR_FLUSH_ERR : IBV_WC_SUCCESS);
	}
}

TEST(requests_posted_while_a_qp_enters_the_error_state_all_complete)
{
	struct pair p = pair_open_local(OPTIONS(.timeout = 0));

	for (uint32_t round = sized(50, 5000); round; round--) {
		in_threads(p, post_or_fail);
		expect_successes_then_flushes(p.a, SENDS);
		expect_successes_then_flushes(p.a, RECEIVES);
		reconnect(p);
	}
}

static void *open_pair(void *pair)
{
	struct pair *p = pair;

	p->a = endpoint_open(OPTIONS());
	connect_both(p->a, p->b);
	expect_working(p->a, p->b);
	return NULL;
}

TEST(objects_outlive_the_thread_that_made_them)
{
	struct pair p = {.b = endpoint_open_remote(OPTIONS())};

	thread_join(thread_start(open_pair, &p));
	expect_working(p.b, p.a);
	post(p.b, IBV_WR_RDMA_READ, .id = 1, .length = 5000);
	expect_send(p.b, 1);
	expect_working(p.a, p.b);
}

static void *write_once(void *ep)
{
	post(ep, IBV_WR_RDMA_WRITE, .length = 8);
	expect_send(ep, 0);
	return NULL;
}

TEST(threads_that_come_and_go_use_nothing_up)
{
	struct pair p = pair_open(OPTIONS());

	for (uint32_t round = sized(200, 20000); round; round--)
		thread_join(thread_start(write_once, p.a));
}

static atomic_uint ticks;

static void count_tick(int number)
{
	(void)number;
	ticks++;
}

static void *tick(void *target)
{
	for (;;) {
		pthread_kill(*(pthread_t *)target, SIGUSR1);
		usleep(50);
	}
	return NULL;
}

TEST(a_storm_of_signals_disturbs_no_verb)
{
	struct endpoint *remote = endpoint_open_remote(OPTIONS());
	pthread_t self = pthread_self();
	pthread_t ticker;

	assert_ok(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_tick}, NULL));
	ticker = thread_start(tick, &self);
	for (uint32_t round = 0; round < sized(20, 1000) || ticks < 100; round++) {
		struct endpoint *ep = endpoint_open(OPTIONS(.channel = true));

		connect_both(ep, endpoint_sibling(remote));
		fill(ep, 0, 100 * KIB, PATTERN(round));
		post(ep, IBV_WR_RDMA_WRITE, .id = round, .length = 100 * KIB);
		expect_send(ep, round);
		expect_data(remote, 0, 100 * KIB, PATTERN(round));
		endpoint_close(ep);
	}
	pthread_cancel(ticker);
	thread_join(ticker);
}
