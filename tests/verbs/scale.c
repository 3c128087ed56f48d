/* Many processes, QPs and MRs. Only `make stress` compares times, as the ratio of two parts of one run. */
#include <stdatomic.h>

#include "support/test.h"

enum { MAX_PROCESSES = 256, CELL = 64 };

static struct mesh {
	pthread_barrier_t barrier;
	uint32_t size;
	struct address addresses[MAX_PROCESSES]
				[MAX_PROCESSES]; /* of the QP that the first has for the second */
	_Atomic unsigned int descriptors;        /* the sum over all processes */
} * mesh;

/* A process's buffer has three cells for each peer: the source, what was written, and what was sent. */
static size_t cell(uint32_t peer, size_t which)
{
	return (3 * (size_t)peer + which) * CELL;
}

static void run_mesh_member(void *argument)
{
	uint32_t self = (uint32_t)(uintptr_t)argument;
	uint32_t size = mesh->size;
	struct endpoint *eps[MAX_PROCESSES];
	struct endpoint *first = endpoint_open(OPTIONS(.cqe = 2 * MAX_PROCESSES, .channel = true));

	for (uint32_t peer = 0; peer < size; peer++) {
		eps[peer] = endpoint_sibling(first);
		mesh->addresses[self][peer] = eps[peer]->self;
	}
	pthread_barrier_wait(&mesh->barrier);
	for (uint32_t peer = 0; peer < size; peer++) {
		connect_to(eps[peer], mesh->addresses[peer][self]);
		post_recv(eps[peer], .id = peer, .offset = cell(peer, 2), .length = CELL);
		fill(first, cell(peer, 0), CELL, PATTERN(self * MAX_PROCESSES + peer));
	}
	assert_ok(ibv_req_notify_cq(first->recv_cq, 0));
	pthread_barrier_wait(&mesh->barrier);
	for (uint32_t peer = 0; peer < size; peer++) {
		post(eps[peer], IBV_WR_RDMA_WRITE, .offset = cell(peer, 0), .length = CELL,
		     .remote_offset = cell(self, 1), .unsignaled = true);
		post(eps[peer], IBV_WR_SEND, .id = peer, .offset = cell(peer, 0), .length = CELL);
		expect_send(first, peer);
	}
	pthread_barrier_wait(&mesh->barrier);
	expect_notification(first, first->recv_cq);
	for (uint32_t n = 0; n < size; n++)
		assert_int_equal(next_completion(first, RECEIVES).status, IBV_WC_SUCCESS);
	for (uint32_t peer = 0; peer < size; peer++) {
		expect_data(first, cell(peer, 1), CELL, PATTERN(peer * MAX_PROCESSES + self));
		expect_data(first, cell(peer, 2), CELL, PATTERN(peer * MAX_PROCESSES + self));
	}
	mesh->descriptors += open_descriptors(getpid());
}

TEST(all_processes_reach_all_others_within_the_default_descriptor_limit)
{
	uint64_t start = now_ns();
	pid_t pids[MAX_PROCESSES] = {0};
	pthread_barrierattr_t shared;

	mesh = shared_memory(sizeof(*mesh));
	mesh->size = sized(32, MAX_PROCESSES);
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	assert_ok(pthread_barrier_init(&mesh->barrier, &shared, mesh->size));
	limit_descriptors(1024);
	for (uintptr_t i = 0; i < mesh->size; i++)
		pids[i] = process_start(run_mesh_member, (void *)i);
	for (uint32_t i = 0; i < mesh->size; i++)
		process_join(pids[i]);
	test_figure("%u processes all-to-all: %.1f s, %u descriptors each", mesh->size,
		    (double)(now_ns() - start) / 1e9, mesh->descriptors / mesh->size);
}

struct cost {
	double ns, bytes;
};

typedef void *maker(struct endpoint *ep, uint32_t n);

static struct cost make_many(struct endpoint *ep, maker *make, void **objects, uint32_t from, uint32_t to)
{
	size_t resident = resident_bytes();
	uint64_t start = cpu_ns();

	for (uint32_t n = from; n < to; n++)
		objects[n] = must(make(ep, n));
	return (struct cost){(double)(cpu_ns() - start) / (to - from),
			     ((double)resident_bytes() - (double)resident) / (to - from)};
}

/* Returns the objects, after comparing the cost of the first tenth with that of the rest. */
static void **make_at_flat_cost(struct endpoint *ep, maker *make, uint32_t count, size_t max_bytes)
{
	void **objects = private_memory(count * sizeof(*objects));
	struct cost first = make_many(ep, make, objects, 0, count / 10);
	struct cost rest = make_many(ep, make, objects, count / 10, count);

	test_figure("first %u: %.0f ns, %.0f bytes each; up to %u: %.0f ns, %.0f bytes each", count / 10,
		    first.ns, first.bytes, count, rest.ns, rest.bytes);
	assert_true(SANITIZED || (rest.bytes < (double)max_bytes && rest.bytes < 1.5 * first.bytes));
	assert_true(sized(true, rest.ns < 2 * first.ns));
	return objects;
}

/* Of perftest's depths, and connected to itself. */
static void *make_qp(struct endpoint *ep, uint32_t n)
{
	struct ibv_qp_init_attr_ex attr = qp_init_attr(ep);
	struct endpoint made = *ep;

	(void)n;
	attr.cap = (struct ibv_qp_cap){128, 512, 1, 1, 0};
	made.qp = ibv_create_qp_ex(ep->context, &attr);
	if (!made.qp)
		return NULL;
	made.self.qpn = made.qp->qp_num;
	connect_to(&made, made.self);
	return made.qp;
}

TEST(qps_cost_the_same_up_to_the_limit_and_under_16_kib_each)
{
	struct endpoint *ep = endpoint_open(OPTIONS());
	struct ibv_device_attr limits;
	uint32_t count;
	void **qps;

	assert_ok(ibv_query_device(ep->context, &limits));
	count = sized(10000, (uint32_t)limits.max_qp);
	destroy_qp(ep);
	qps = make_at_flat_cost(ep, make_qp, count, 16 * KIB);
	if (count == (uint32_t)limits.max_qp)
		expect_not_created(make_qp(ep, 0), ENOMEM);
	for (uint32_t n = 0; n < count; n++) {
		ep->qp = qps[n];
		if (n % 997 == 0 || n == count - 1)
			expect_working(ep, ep);
		destroy_qp(ep);
	}
	must(make_qp(ep, 0));
}

static void *make_mr(struct endpoint *ep, uint32_t n)
{
	return ibv_reg_mr(ep->pd, ep->buffer + n % 50 * 4 * KIB, 100, FULL_ACCESS);
}

TEST(mrs_cost_the_same_up_to_a_million)
{
	struct pair p = pair_open(OPTIONS());
	uint32_t count = sized(20000, 1 << 20);
	void **mrs = make_at_flat_cost(p.a, make_mr, count, KIB);

	for (uint32_t n = 0; n < count; n++) {
		const struct ibv_mr *mr = mrs[n];

		if (n % 997 == 0 || n == count - 1) {
			fill(p.b, 0, 100, PATTERN(n));
			post(p.b, IBV_WR_RDMA_WRITE, .length = 100, .rkey = mr->rkey,
			     .remote_address = (uintptr_t)mr->addr);
			expect_send(p.b, 0);
			pattern_check(mr->addr, 100, PATTERN(n));
		}
		assert_ok(ibv_dereg_mr(mrs[n]));
	}
}

static void *make_pd(struct endpoint *ep, uint32_t n)
{
	(void)n;
	return ibv_alloc_pd(ep->context);
}

static void *make_cq(struct endpoint *ep, uint32_t n)
{
	(void)n;
	return ibv_create_cq(ep->context, 1, NULL, NULL, 0);
}

static void *make_srq(struct endpoint *ep, uint32_t n)
{
	(void)n;
	return ibv_create_srq(ep->pd, &(struct ibv_srq_init_attr){.attr = {.max_wr = 1, .max_sge = 1}});
}

static const struct {
	maker *make;
	size_t limit_offset;
	int in_endpoint;
} kinds[] = {
	{make_pd, offsetof(struct ibv_device_attr, max_pd), 1},
	{make_cq, offsetof(struct ibv_device_attr, max_cq), 2},
	{make_srq, offsetof(struct ibv_device_attr, max_srq), 0},
	{make_mr, offsetof(struct ibv_device_attr, max_mr), 1},
};

TEST_ROWS(the_advertised_number_of_objects_can_be_had_and_no_more, kinds)
{
	struct endpoint *ep = endpoint_open(OPTIONS());
	struct ibv_device_attr limits;
	int limit;

	assert_ok(ibv_query_device(ep->context, &limits));
	memcpy(&limit, (char *)&limits + row->limit_offset, sizeof(limit));
	for (int n = row->in_endpoint; n < (int)sized(5000, (uint32_t)limit); n++)
		must(row->make(ep, (uint32_t)n));
	/* MRs may go on into the keys that are advertised for windows. */
	if (sized(false, true)) {
		for (int n = 0; row->make(ep, 0); n++)
			assert_true(row->make == make_mr && n < limits.max_mw);
		assert_int_equal(errno, ENOMEM);
		expect_new_reason();
	}
	connect_to(ep, ep->self);
	expect_working(ep, ep);
}
