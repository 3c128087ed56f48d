/* Registration and re-registration: what is accepted, what is refused, and where the bytes then go. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "support/regions.h"
#include "support/status.h"
#include "support/test.h"

#define PAGE ((size_t)getpagesize())

static const size_t offsets[] = {0, 1, 4095, 64 * KIB - 3, 16 * MIB - 1};
static const uint32_t lengths[] = {1, 2, 4096, 4097, 65537, MIB + 1};

TEST_ROWS(any_alignment_and_length_is_reached_exactly, offsets)
{
	struct pair p = pair_open(OPTIONS(.bytes = 2 * MIB));
	uint8_t *memory = aligned_memory(48 * MIB) + 16 * MIB + *row;

	for (size_t i = 0; i < COUNT(lengths); i++) {
		struct ibv_mr *mr = must(ibv_reg_mr(p.a->pd, memory, lengths[i], FULL_ACCESS));

		expect_reachable(p, TARGET(mr->rkey, memory, lengths[i]), memory);
		assert_int_equal(memory[-1] | memory[lengths[i]], 0);
		if (i == 3) {
			expect_denied(p, IBV_WR_RDMA_WRITE, TARGET(mr->rkey, memory - 1, 1));
			expect_denied(p, IBV_WR_RDMA_WRITE, TARGET(mr->rkey, memory + 1, lengths[i]));
		}
		assert_ok(ibv_dereg_mr(mr));
	}
}

static void *(*const allocators[])(size_t) = {private_memory, memfd_memory};

TEST_ROWS(a_16_gib_mr_works_at_both_ends_with_small_tables, allocators)
{
	struct pair p = pair_open(OPTIONS());
	size_t length = 16 * GIB;
	uint8_t *memory = (uint8_t *)(*row)(length + PAGE) + 1;
	struct ibv_mr *mr = must(ibv_reg_mr(p.a->pd, memory, length, FULL_ACCESS));
	const size_t places[] = {0, 4 * GIB - 5000, 8 * GIB, length - 10000};

	for (size_t i = 0; i < COUNT(places); i++)
		expect_reachable(p, TARGET(mr->rkey, memory + places[i], 10000), memory + places[i]);
	post(p.a, IBV_WR_RDMA_WRITE, .id = 1, .address = (uintptr_t)memory + length - 100, .length = 100,
	     .lkey = mr->lkey);
	expect_send(p.a, 1);
	expect_denied(p, IBV_WR_RDMA_READ, TARGET(mr->rkey, memory + length, 1));

	json_t *status = status_of_mr(p.a, mr);

	assert_int_equal(status_number(status, "length"), length);
	assert_int_equal(status_number(status, "page_size"), 16 * MIB);
	assert_in_range(status_number(status, "table_bytes"), 8 * KIB, 64 * KIB - 1);
}

static const uint64_t iovas[] = {0, 0x10000 + 100, UINT64_MAX - 0xffff + 100};

TEST_ROWS(an_iova_replaces_the_address_for_both_keys, iovas)
{
	struct pair p = pair_open(OPTIONS());
	uint8_t *memory = (uint8_t *)private_memory(MIB) + 100;
	struct ibv_mr *mr = must(ibv_reg_mr_iova(p.a->pd, memory, 20000, *row, FULL_ACCESS));

	assert_ptr_equal(mr->addr, memory);
	expect_reachable(p, TARGET(mr->rkey, *row + 5000, 15000), memory + 5000);
	pattern_fill(memory, 20000, PATTERN(100));
	post(p.a, IBV_WR_RDMA_WRITE, .id = 1, .offset = *row + 8 - p.a->self.buffer, .length = 9000,
	     .lkey = mr->lkey);
	expect_send(p.a, 1);
	expect_data(p.b, 0, 9000, PATTERN(100) + 8);
	expect_denied(p, IBV_WR_RDMA_WRITE, TARGET(mr->rkey, memory, 8));
}

TEST(a_zero_based_mr_is_addressed_by_offset)
{
	struct pair p = pair_open(OPTIONS());
	uint8_t *memory = p.a->buffer + 123;
	struct ibv_mr *mr = must(ibv_reg_mr(p.a->pd, memory, 1000, FULL_ACCESS | IBV_ACCESS_ZERO_BASED));

	expect_reachable(p, TARGET(mr->rkey, 0, 1000), memory);
}

/* Makes this process see a kernel from before PROCMAP_QUERY. */
static void hide_map_queries(void)
{
	enum { LOW_HALF = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 4 : 0 };
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1]) + LOW_HALF),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, _IOWR('f', 17, char[104]), 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOTTY),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	assert_ok(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	assert_ok(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(filter), filter}));
}

static const bool on_an_old_kernel[] = {false, true};

TEST_ROWS(memory_is_checked_as_the_kernel_checks_it, on_an_old_kernel)
{
	struct endpoint *ep = endpoint_open(OPTIONS());
	uint8_t *memory = private_memory(8 * PAGE);

	if (*row)
		hide_map_queries();
	map_file_at(memory + PAGE, PAGE, memfd_of(PAGE), 0);
	assert_ok(mprotect(memory + 2 * PAGE, PAGE, PROT_READ));
	assert_ok(munmap(memory + 4 * PAGE, PAGE));
	assert_ok(mprotect(memory + 6 * PAGE, PAGE, PROT_NONE));

	must(ibv_reg_mr(ep->pd, memory, 2 * PAGE, FULL_ACCESS));
	expect_not_created(ibv_reg_mr(ep->pd, memory, 2 * PAGE + 1, IBV_ACCESS_LOCAL_WRITE), EFAULT);
	expect_not_created(ibv_reg_mr(ep->pd, memory + 2 * PAGE, 1, IBV_ACCESS_MW_BIND), EFAULT);
	expect_reason("read-only", text("%p", (void *)(memory + 2 * PAGE)));
	expect_not_created(ibv_reg_mr(ep->pd, memory + 3 * PAGE, 3 * PAGE, 0), EFAULT);
	expect_reason("not mapped", text("%p", (void *)(memory + 4 * PAGE)));
	expect_not_created(ibv_reg_mr(ep->pd, memory + 6 * PAGE, 1, 0), EFAULT);
	expect_not_created(ibv_reg_mr(ep->pd, NULL, 1, 0), EFAULT);

	struct ibv_mr *readable = must(ibv_reg_mr(ep->pd, memory, 4 * PAGE, IBV_ACCESS_REMOTE_READ));

	assert_int_equal(status_number(status_of_mr(ep, readable), "shared_bytes"), PAGE);
}

TEST(bad_arguments_are_refused)
{
	enum { FLUSH_ACCESS = 3 << 8 };
	struct endpoint *ep = endpoint_open(OPTIONS());
	struct ibv_device_attr device;

	assert_ok(ibv_query_device(ep->context, &device));
	must(ibv_reg_mr(ep->pd, ep->buffer, 8, IBV_ACCESS_RELAXED_ORDERING | 1 << 29 | FLUSH_ACCESS));
	expect_not_created(ibv_reg_mr(ep->pd, ep->buffer, 8, IBV_ACCESS_REMOTE_WRITE), EINVAL);
	expect_not_created(ibv_reg_mr(ep->pd, ep->buffer, 8, IBV_ACCESS_REMOTE_ATOMIC), EINVAL);
	expect_reason("IBV_ACCESS_REMOTE_ATOMIC", "IBV_ACCESS_LOCAL_WRITE");
	expect_not_created(ibv_reg_mr(ep->pd, ep->buffer, 8, 1 << 15), EINVAL);
	expect_not_created(ibv_reg_mr(ep->pd, ep->buffer, 0, 0), EINVAL);
	expect_not_created(ibv_reg_mr(ep->pd, ep->buffer, device.max_mr_size + 1, 0), EINVAL);
	expect_not_created(ibv_reg_mr(ep->pd, (void *)UINTPTR_MAX, 8, 0), EINVAL);
	expect_not_created(ibv_reg_mr_iova(ep->pd, ep->buffer, 8, 0x10001, 0), EINVAL);
	expect_not_created(ibv_reg_mr_iova(ep->pd, ep->buffer, 2 * PAGE, -PAGE, 0), EINVAL);
}

TEST(reregistration_moves_an_mr_and_keeps_its_keys)
{
	struct pair p = pair_open(OPTIONS());
	struct ibv_mr *mr = p.a->mr;
	struct ibv_mr before = *mr;

	for (size_t i = 0; i < 2 * COUNT(allocators); i++) {
		uint8_t *old = mr->addr;
		uint8_t *memory = (uint8_t *)allocators[i / 2](MIB) + 7;

		expect_reachable(p, TARGET(mr->rkey, old, 100), old);
		assert_ok(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, memory, 70000, 0));
		assert_true(mr->addr == memory && mr->length == 70000);
		assert_true(mr->lkey == before.lkey && mr->rkey == before.rkey);
		expect_reachable(p, TARGET(mr->rkey, memory, 70000), memory);
		expect_denied(p, IBV_WR_RDMA_WRITE, TARGET(mr->rkey, old, 100));
	}
}

TEST(reregistration_changes_access_and_pd)
{
	struct pair p = pair_open(OPTIONS());
	struct ibv_pd *other = must(ibv_alloc_pd(p.a->context));
	struct target target = TARGET(p.a->mr->rkey, p.a->buffer, 100);

	expect_reachable(p, target, p.a->buffer);
	assert_ok(ibv_rereg_mr(p.a->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, IBV_ACCESS_REMOTE_READ));
	expect_denied(p, IBV_WR_RDMA_WRITE, target);
	assert_ok(ibv_rereg_mr(p.a->mr, IBV_REREG_MR_CHANGE_ACCESS | IBV_REREG_MR_CHANGE_PD, other, NULL, 0,
			       FULL_ACCESS));
	expect_denied(p, IBV_WR_RDMA_WRITE, target);
	expect_refused(ibv_dealloc_pd(other), EBUSY);
	assert_ok(ibv_rereg_mr(p.a->mr, IBV_REREG_MR_CHANGE_PD, p.a->pd, NULL, 0, 0));
	expect_reachable(p, target, p.a->buffer);
	assert_ok(ibv_dealloc_pd(other));
}

static void expect_rereg_error(int result, int code, int error)
{
	assert_int_equal(errno, error);
	assert_int_equal(result, code);
	expect_new_reason();
}

TEST(a_refused_reregistration_changes_nothing)
{
	struct pair p = pair_open(OPTIONS());
	uint8_t *constant = private_memory(PAGE);
	struct ibv_mr *mr = p.a->mr;

	assert_ok(mprotect(constant, PAGE, PROT_READ));
	expect_rereg_error(ibv_rereg_mr(mr, 1 << 5, NULL, NULL, 0, 0), IBV_REREG_MR_ERR_INPUT, EINVAL);
	expect_rereg_error(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, constant, 0, 0),
			   IBV_REREG_MR_ERR_INPUT, EINVAL);
	expect_rereg_error(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, constant, 8, 0),
			   IBV_REREG_MR_ERR_CMD, EFAULT);
	expect_rereg_error(
		ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, IBV_ACCESS_REMOTE_WRITE),
		IBV_REREG_MR_ERR_CMD, EINVAL);
	expect_reachable(p, TARGET(mr->rkey, p.a->buffer, 5000), p.a->buffer);

	mr = must(ibv_reg_mr(p.a->pd, constant, 8, 0));
	expect_rereg_error(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, FULL_ACCESS),
			   IBV_REREG_MR_ERR_CMD, EFAULT);
}

static void register_in_child(void *pd, void *data)
{
	struct target *target = data;
	uint8_t *memory = private_memory(PAGE);

	pattern_fill(memory, PAGE, PATTERN(1));
	*target = TARGET(must(ibv_reg_mr(pd, memory, PAGE, FULL_ACCESS))->rkey, memory, 100);
}

TEST(a_forked_child_registers_its_own_memory_in_an_inherited_pd)
{
	struct pair p = pair_open(OPTIONS());
	struct peer child = peer_start();
	struct target target;

	peer_call(&child, register_in_child, p.a->pd, &target, sizeof(target));
	post(p.b, IBV_WR_RDMA_READ, .id = 1, .length = 100, .rkey = target.rkey,
	     .remote_address = target.address);
	expect_send(p.b, 1);
	expect_data(p.b, 0, 100, PATTERN(1));
}

static int compare_keys(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(uint32_t));
}

/* Enough to wear out the slots that are in rotation. */
TEST(no_key_is_given_twice)
{
	enum { KEYS = 300000 };
	struct endpoint *ep = endpoint_open(OPTIONS());
	uint32_t *keys = private_memory(KEYS * sizeof(*keys));

	for (size_t i = 0; i < KEYS; i += 2) {
		struct ibv_mr *mr = must(ibv_reg_mr(ep->pd, ep->buffer, 8, IBV_ACCESS_ON_DEMAND));

		keys[i] = mr->lkey;
		keys[i + 1] = mr->rkey;
		assert_ok(ibv_dereg_mr(mr));
	}
	qsort(keys, KEYS, sizeof(*keys), compare_keys);
	for (size_t i = 1; i < KEYS; i++)
		assert_int_not_equal(keys[i], keys[i - 1]);
}

TEST(a_million_mrs_take_little_memory_and_all_work)
{
	enum { MAX_BYTES_EACH = 256 };
	struct pair p = pair_open(OPTIONS());
	size_t count = SANITIZED ? 1 << 16 : 1 << 20;
	struct ibv_mr **mrs = memset(private_memory(count * sizeof(void *)), 0, count * sizeof(void *));
	size_t before = resident_bytes();

	for (size_t i = 0; i < count; i++)
		mrs[i] = must(ibv_reg_mr(p.a->pd, p.a->buffer + i % 100000, 64, FULL_ACCESS));
	assert_true(SANITIZED || resident_bytes() - before < count * MAX_BYTES_EACH);
	for (size_t i = 0; i < count; i += count / 100)
		expect_reachable(p, TARGET(mrs[i]->rkey, mrs[i]->addr, 64), mrs[i]->addr);
	for (size_t i = 0; i < count; i++)
		assert_ok(ibv_dereg_mr(mrs[i]));
}
