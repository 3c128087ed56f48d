/* The MRs that are not plain memory: on demand, in device memory, and null. */
#include <sys/mman.h>

#include "support/regions.h"
#include "support/test.h"

#define PAGE ((size_t)getpagesize())

enum { ON_DEMAND = FULL_ACCESS | IBV_ACCESS_ON_DEMAND, DM_ACCESS = FULL_ACCESS | IBV_ACCESS_ZERO_BASED };

static struct ibv_device_attr_ex device_of(const struct endpoint *ep)
{
	struct ibv_device_attr_ex device;

	assert_ok(ibv_query_device_ex(ep->context, NULL, &device));
	return device;
}

static const bool is_implicit[] = {false, true};

static struct ibv_mr *register_on_demand(struct endpoint *ep, bool implicit, void *memory, size_t length)
{
	assert_true(device_of(ep).odp_caps.general_caps &
		    (implicit ? IBV_ODP_SUPPORT_IMPLICIT : IBV_ODP_SUPPORT));
	return must(ibv_reg_mr(ep->pd, implicit ? NULL : memory, implicit ? SIZE_MAX : length, ON_DEMAND));
}

TEST_ROWS(an_on_demand_mr_follows_what_is_mapped_now, is_implicit)
{
	struct pair p = pair_open(OPTIONS());
	uint8_t *memory = private_memory(MIB);

	assert_ok(mprotect(memory, MIB, PROT_NONE));

	struct ibv_mr *mr = register_on_demand(p.a, *row, memory + 1, MIB - 1);
	struct target target = TARGET(mr->rkey, memory + 1, 70000);

	expect_denied(p, IBV_WR_RDMA_READ, target);
	assert_ok(mprotect(memory, MIB, PROT_READ));
	expect_denied(p, IBV_WR_RDMA_WRITE, TARGET(mr->rkey, memory + 8, 8));
	assert_ok(mprotect(memory, MIB, PROT_READ | PROT_WRITE));
	expect_reachable(p, target, memory + 1);
	assert_ok(madvise(memory, MIB, MADV_DONTNEED));
	expect_reachable(p, target, memory + 1);
	map_file_at(memory, MIB, memfd_of(MIB), 0);
	expect_reachable(p, target, memory + 1);
	assert_ok(munmap(memory, MIB));
	expect_denied(p, IBV_WR_RDMA_WRITE, target);
}

TEST_ROWS(an_on_demand_lkey_sends_and_receives_and_a_fault_is_an_error, is_implicit)
{
	struct pair p = pair_open(OPTIONS());
	uint8_t *memory = private_memory(MIB);
	uint32_t lkey = register_on_demand(p.a, *row, memory, MIB)->lkey;

	for (uint32_t length = 8; length < 100000; length *= 20) {
		fill(p.b, 0, length, PATTERN(length));
		post_recv(p.a, .id = 1, .address = (uintptr_t)memory, .length = length, .lkey = lkey);
		post(p.b, IBV_WR_SEND, .id = 2, .length = length);
		expect_send(p.b, 2);
		expect_recv(p.a, 1);
		post_recv(p.b, .id = 3, .offset = 100000, .length = length);
		post(p.a, IBV_WR_SEND, .id = 4, .address = (uintptr_t)memory, .length = length, .lkey = lkey);
		expect_send(p.a, 4);
		expect_recv(p.b, 3);
		expect_data(p.b, 100000, length, PATTERN(length));
	}
	assert_ok(mprotect(memory, MIB, PROT_NONE));
	post_recv(p.b, .id = 5, .length = 8);
	post(p.a, IBV_WR_SEND, .id = 6, .address = (uintptr_t)memory, .length = 8, .lkey = lkey);
	expect_send_status(p.a, 6, IBV_WC_LOC_PROT_ERR);
}

TEST(no_address_takes_an_implicit_mr_out_of_its_process)
{
	struct pair p = pair_open(OPTIONS());
	uint32_t rkey = register_on_demand(p.a, true, NULL, 0)->rkey;

	for (uint64_t top = 1; top < 4; top++) {
		expect_denied(p, IBV_WR_RDMA_READ, TARGET(rkey, top << 62, 8));
		expect_denied(p, IBV_WR_RDMA_READ, TARGET(rkey, top << 62 | p.a->self.buffer, 8));
	}
}

static int advise(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t lkey, void *address,
		  size_t length)
{
	return ibv_advise_mr(pd, advice, IBV_ADVISE_MR_FLAG_FLUSH,
			     &(struct ibv_sge){(uintptr_t)address, length, lkey}, 1);
}

static bool is_resident(void *page)
{
	unsigned char resident;

	assert_ok(mincore(page, PAGE, &resident));
	return resident & 1;
}

TEST_ROWS(advice_brings_pages_in, is_implicit)
{
	struct endpoint *ep = endpoint_open(OPTIONS());
	uint8_t *memory = private_memory(4 * PAGE);
	uint32_t lkey = register_on_demand(ep, *row, memory, 4 * PAGE)->lkey;

	assert_ok(madvise(memory, 4 * PAGE, MADV_NOHUGEPAGE) && errno != EINVAL);
	assert_ok(advise(ep->pd, IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, lkey, memory, 4 * PAGE));
	assert_false(is_resident(memory));
	assert_ok(advise(ep->pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, lkey, memory + PAGE - 1, 2));
	assert_true(is_resident(memory) && is_resident(memory + PAGE) && !is_resident(memory + 2 * PAGE));
	assert_ok(advise(ep->pd, IBV_ADVISE_MR_ADVICE_PREFETCH, lkey, memory + 2 * PAGE, 1));
	assert_true(is_resident(memory + 2 * PAGE));
}

TEST(bad_advice_is_refused)
{
	enum ibv_advise_mr_advice read = IBV_ADVISE_MR_ADVICE_PREFETCH;
	struct endpoint *ep = endpoint_open(OPTIONS());
	uint8_t *memory = private_memory(2 * PAGE);
	struct ibv_mr *mr = must(ibv_reg_mr(ep->pd, memory, 2 * PAGE, IBV_ACCESS_ON_DEMAND));

	assert_ok(mprotect(memory + PAGE, PAGE, PROT_NONE));
	expect_refused(advise(ep->pd, read, mr->lkey, memory, 2 * PAGE), EFAULT);
	expect_refused(advise(ep->pd, read, mr->lkey, memory - 1, 8), EFAULT);
	expect_refused(advise(ep->pd, read, mr->rkey, memory, 8), ENOENT);
	expect_refused(advise(ep->pd, read, ep->lkey, ep->buffer, 8), EINVAL);
	expect_refused(advise(must(ibv_alloc_pd(ep->context)), read, mr->lkey, memory, 8), EPERM);
	expect_refused(advise(ep->pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, mr->lkey, memory, 8), EPERM);
	expect_refused(advise(ep->pd, 7, mr->lkey, memory, 8), EOPNOTSUPP);
}

static struct ibv_dm *alloc_dm(const struct endpoint *ep, size_t length)
{
	return ibv_alloc_dm(ep->context, &(struct ibv_alloc_dm_attr){.length = length});
}

TEST(device_memory_is_a_target_and_a_source)
{
	enum { LENGTH = 70000, START = 104 };
	struct pair p = pair_open(OPTIONS());
	struct ibv_dm *dm = must(alloc_dm(p.a, START + LENGTH));
	struct ibv_mr *mr = must(ibv_reg_dm_mr(p.a->pd, dm, START, LENGTH, DM_ACCESS));

	fill(p.b, 0, LENGTH, PATTERN(1));
	post(p.b, IBV_WR_RDMA_WRITE, .id = 1, .length = LENGTH, .rkey = mr->rkey,
	     .remote_offset = -p.b->target.buffer);
	expect_send(p.b, 1);
	assert_ok(ibv_memcpy_from_dm(p.a->buffer, dm, 0, START + LENGTH));
	expect_data(p.a, 0, START, ZEROS);
	expect_data(p.a, START, LENGTH, PATTERN(1));

	fill(p.a, 0, LENGTH, PATTERN(2));
	assert_ok(ibv_memcpy_to_dm(dm, START, p.a->buffer, LENGTH));
	post(p.a, IBV_WR_RDMA_WRITE, .id = 2, .address = 4, .length = LENGTH - 4, .lkey = mr->lkey);
	expect_send(p.a, 2);
	expect_data(p.b, 0, LENGTH - 4, PATTERN(2) + 4);

	post(p.b, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = 3, .length = 8, .rkey = mr->rkey, .remote_address = 8,
	     .compare_add = 1);
	expect_send(p.b, 3);
	expect_data(p.b, 0, 8, PATTERN(2) + 8);
	expect_denied(p, IBV_WR_RDMA_READ, TARGET(mr->rkey, LENGTH, 1));
}

TEST(device_memory_is_bounded_held_by_its_mrs_and_zeroed_for_its_next_user)
{
	struct endpoint *ep = endpoint_open(OPTIONS());
	size_t all = device_of(ep).max_dm_size;
	const size_t sizes[] = {100, 8192, all};

	expect_not_created(alloc_dm(ep, all + 1), ENOMEM);
	expect_not_created(alloc_dm(ep, 0), EINVAL);
	for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
		struct ibv_dm *dm = must(alloc_dm(ep, sizes[i / 2]));
		struct ibv_mr *mr = must(ibv_reg_dm_mr(ep->pd, dm, 0, 100, DM_ACCESS));

		assert_ok(ibv_memcpy_from_dm(ep->buffer, dm, 0, 100));
		expect_data(ep, 0, 100, ZEROS);
		fill(ep, 0, 100, PATTERN(i));
		assert_ok(ibv_memcpy_to_dm(dm, 0, ep->buffer, 100));
		if (i == 4) {
			expect_not_created(alloc_dm(ep, 4), ENOMEM);
			expect_refused(ibv_free_dm(dm), EBUSY);
		}
		assert_ok(ibv_dereg_mr(mr));
		assert_ok(ibv_free_dm(dm));
	}
}

TEST(bad_uses_of_device_memory_are_refused)
{
	struct endpoint *ep = endpoint_open(OPTIONS());
	struct ibv_dm *dm = must(alloc_dm(ep, 100));

	expect_refused(ibv_memcpy_to_dm(dm, 1, ep->buffer, 4), EINVAL);
	expect_refused(ibv_memcpy_from_dm(ep->buffer, dm, 0, 3), EINVAL);
	expect_refused(ibv_memcpy_to_dm(dm, 96, ep->buffer, 8), EFAULT);
	expect_refused(ibv_memcpy_from_dm(ep->buffer, dm, (uint64_t)-4, 8), EFAULT);
	expect_not_created(ibv_reg_dm_mr(ep->pd, dm, 0, 100, FULL_ACCESS), EINVAL);
	expect_not_created(ibv_reg_dm_mr(ep->pd, dm, 4, 100, DM_ACCESS), EINVAL);
	expect_not_created(ibv_reg_dm_mr(must(ibv_alloc_pd(open_device())), dm, 0, 100, DM_ACCESS), EINVAL);
	expect_not_created(ibv_import_dm(ep->context, dm->handle + 1), EINVAL);
}

TEST(imported_device_memory_is_the_same_memory)
{
	struct endpoint *ep = endpoint_open(OPTIONS());
	struct ibv_dm *dm = must(alloc_dm(ep, 100));
	struct ibv_dm *imported =
		must(ibv_import_dm(must(ibv_import_device(dup(ep->context->cmd_fd))), dm->handle));

	fill(ep, 0, 100, PATTERN(1));
	assert_ok(ibv_memcpy_to_dm(imported, 0, ep->buffer, 100));
	ibv_unimport_dm(imported);
	assert_ok(ibv_memcpy_from_dm(ep->buffer + 100, dm, 0, 100));
	expect_data(ep, 100, 100, PATTERN(1));
}

static void churn_device_memory(void *ep)
{
	for (uint64_t i = 0; i < 500; i++) {
		uint64_t mine = (uint64_t)getpid() << 32 | i, seen;
		struct ibv_dm *dm = must(alloc_dm(ep, 8 << i % 12));

		assert_ok(ibv_memcpy_to_dm(dm, 0, &mine, 8));
		assert_ok(ibv_memcpy_from_dm(&seen, dm, 0, 8));
		assert_int_equal(seen, mine);
		assert_ok(ibv_free_dm(dm));
	}
}

TEST(forked_children_share_the_device_memory_of_a_context)
{
	struct endpoint *ep = endpoint_open(OPTIONS());
	pid_t children[4];

	for (size_t i = 0; i < COUNT(children); i++)
		children[i] = process_start(churn_device_memory, ep);
	for (size_t i = 0; i < COUNT(children); i++)
		process_join(children[i]);
	must(alloc_dm(ep, device_of(ep).max_dm_size));
}

static const uint32_t null_lengths[] = {8, 1000, 200000};

TEST_ROWS(the_null_mr_gives_zeros_and_swallows_what_it_gets, null_lengths)
{
	struct pair p = pair_open(OPTIONS());
	struct ibv_mr *mr = must(ibv_alloc_null_mr(p.a->pd));

	assert_int_equal(mr->length, SIZE_MAX);
	fill(p.a, 0, *row, PATTERN(1));
	fill(p.b, 0, *row, PATTERN(2));
	post_recv(p.a, .id = 1, .length = *row, .lkey = mr->lkey);
	post(p.b, IBV_WR_SEND, .id = 2, .length = *row);
	expect_send(p.b, 2);
	assert_int_equal(expect_recv(p.a, 1).byte_len, *row);
	post(p.a, IBV_WR_RDMA_READ, .id = 3, .length = *row, .lkey = mr->lkey);
	expect_send(p.a, 3);
	expect_data(p.a, 0, *row, PATTERN(1));

	post(p.a, IBV_WR_RDMA_WRITE, .id = 4, .length = *row, .lkey = mr->lkey);
	expect_send(p.a, 4);
	expect_data(p.b, 0, *row, ZEROS);
	expect_denied(p, IBV_WR_RDMA_READ, TARGET(mr->lkey, p.a->buffer, 8));
	assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, p.a->pd, NULL, 0, 0),
			 IBV_REREG_MR_ERR_INPUT);
	expect_reason("null MR");
	assert_ok(ibv_dereg_mr(mr));
}
