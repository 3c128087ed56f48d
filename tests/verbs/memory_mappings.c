/* MRs over each kind of mapping. Memory that peers can map is reached through their own mappings of it. */
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "support/regions.h"
#include "support/status.h"
#include "support/test.h"

#define PAGE ((size_t)getpagesize())

enum { BYTES = 256 * KIB };

static char path[] = "/tmp/verbena test XXXXXX";

static int new_file(void)
{
	int fd = mkstemp(path);

	assert_ok(ftruncate(fd, BYTES));
	return fd;
}

static void *map(int fd, int flags)
{
	void *memory = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, flags, fd, 0);

	assert_ptr_not_equal(memory, MAP_FAILED);
	return memory;
}

static void *closed_file(size_t bytes)
{
	int fd = new_file();
	void *memory = map(fd, MAP_SHARED);

	(void)bytes;
	close(fd);
	return memory;
}

static void *deleted_file(size_t bytes)
{
	void *memory = map(new_file(), MAP_SHARED);

	(void)bytes;
	assert_ok(unlink(path));
	return memory;
}

/* Another file takes the name, with and without the kernel's suffix for a deleted one. */
static void *replaced_file(size_t bytes)
{
	void *memory = closed_file(bytes);

	assert_ok(unlink(path));
	assert_ok(ftruncate(open(path, O_CREAT | O_RDWR, 0600), BYTES));
	assert_ok(link(path, text("%s (deleted)", path)));
	return memory;
}

static void *private_file(size_t bytes)
{
	(void)bytes;
	return map(new_file(), MAP_PRIVATE);
}

static void *system_v_segment(size_t bytes)
{
	int id = shmget(IPC_PRIVATE, bytes, 0600);
	void *memory = shmat(id, NULL, 0);

	assert_ok(shmctl(id, IPC_RMID, NULL));
	return memory;
}

static const struct {
	void *(*allocate)(size_t bytes);
	bool peers_map_it;
} kinds[] = {
	{memfd_memory, true},    {closed_file, true},    {deleted_file, true},  {replaced_file, false},
	{private_memory, false}, {shared_memory, false}, {private_file, false}, {system_v_segment, false},
};

TEST_ROWS(each_kind_of_mapping_is_reached, kinds)
{
	struct pair p = pair_open(OPTIONS());
	uint8_t *memory = (uint8_t *)row->allocate(BYTES) + 5001;
	struct ibv_mr *mr = must(ibv_reg_mr(p.a->pd, memory, 100000, FULL_ACCESS));

	unlink(path);
	unlink(text("%s (deleted)", path));
	expect_reachable(p, TARGET(mr->rkey, memory, 100000), memory);
	assert_int_equal(status_number(status_of_mr(p.a, mr), "shared_bytes"),
			 row->peers_map_it ? 100000 : 0);
}

/* The program's own mapping is gone, so only the tables can lead the peer to these pages. */
TEST(traffic_follows_the_table_to_pages_that_are_not_adjacent)
{
	static const size_t order[] = {5, 2, 7, 0, 1, 6, 3, 4};
	size_t length = COUNT(order) * PAGE;
	struct pair p = pair_open(OPTIONS(.bytes = length));
	uint8_t *memory = private_memory(length), *page = private_memory(PAGE);
	int fd = memfd_of(length);

	for (size_t i = 0; i < COUNT(order); i++)
		map_file_at(memory + i * PAGE, PAGE, fd, order[i] * PAGE);

	struct ibv_mr *mr = must(ibv_reg_mr(p.a->pd, memory, length, FULL_ACCESS));

	assert_int_equal(status_number(status_of_mr(p.a, mr), "page_size"), PAGE);
	assert_ok(mprotect(memory, length, PROT_NONE));
	fill(p.b, 0, length, PATTERN(1));
	post(p.b, IBV_WR_RDMA_WRITE, .id = 1, .length = length, .rkey = mr->rkey,
	     .remote_address = (uintptr_t)memory);
	expect_send(p.b, 1);
	for (size_t i = 0; i < COUNT(order); i++) {
		assert_int_equal(pread(fd, page, PAGE, (off_t)(order[i] * PAGE)), PAGE);
		pattern_check(page, PAGE, PATTERN(1) + i * PAGE);
	}
}

static const struct {
	const char *settings;
	size_t border; /* the stretches of the MR are multiples of this */
	size_t page_size;
	bool keeps_apertures;
} mixtures[] = {
	{"", MIB, MIB, true},
	{"", 64 * KIB, 64 * KIB, true},
	{"PAGE_SIZES=4K,1M,16M", 64 * KIB, 4 * KIB, true},
	{"PBL_HOPS=3", 64 * KIB, 64 * KIB, true},
	{"PBL_HOPS=0", 64 * KIB, 16 * MIB, false},
	{"PBL_PAGE=1M", 64 * KIB, 16 * MIB, false},
};

TEST_ROWS(an_mr_spans_mappings_with_the_largest_page_that_they_allow, mixtures)
{
	use_settings(row->settings, true);

	size_t length = 7 * MIB - 10;
	struct pair p = pair_open(OPTIONS(.bytes = length));
	uint8_t *memory = aligned_memory(8 * MIB);
	int fd = memfd_of(8 * MIB);

	map_file_at(memory + row->border, row->border, fd, MIB);
	map_file_at(memory + 2 * row->border, row->border, memfd_of(MIB), 0);
	map_file_at(memory + 5 * row->border, row->border, fd, 0);

	struct ibv_mr *mr = must(ibv_reg_mr(p.a->pd, memory + 3, length, FULL_ACCESS));
	json_t *status = status_of_mr(p.a, mr);

	assert_int_equal(status_number(status, "page_size"), row->page_size);
	assert_int_equal(status_number(status, "shared_bytes"), row->keeps_apertures ? 3 * row->border : 0);
	expect_reachable(p, TARGET(mr->rkey, memory + 3, length), memory + 3);

	pattern_fill(memory + 3, length, PATTERN(100));
	post_recv(p.b, .id = 1, .length = length);
	post(p.a, IBV_WR_SEND, .id = 2, .address = (uintptr_t)memory + 3, .length = length, .lkey = mr->lkey);
	expect_send(p.a, 2);
	expect_recv(p.b, 1);
	expect_data(p.b, 0, length, PATTERN(100));
}

TEST(a_range_past_the_end_of_its_file_is_refused)
{
	struct endpoint *ep = endpoint_open(OPTIONS());
	uint8_t *memory = map(memfd_of(PAGE + 1), MAP_SHARED);

	must(ibv_reg_mr(ep->pd, memory, 2 * PAGE, FULL_ACCESS));
	expect_not_created(ibv_reg_mr(ep->pd, memory, 2 * PAGE + 1, FULL_ACCESS), EFAULT);
	expect_reason("past the end");
}

TEST(a_read_only_file_can_be_read_remotely)
{
	struct pair p = pair_open(OPTIONS());
	int fd = memfd_of(BYTES);
	void *memory = mmap(NULL, BYTES, PROT_READ, MAP_SHARED, fd, 0);
	struct ibv_mr *mr = must(ibv_reg_mr(p.a->pd, memory, BYTES, IBV_ACCESS_REMOTE_READ));

	pattern_fill(map(fd, MAP_SHARED), BYTES, PATTERN(1));
	post(p.b, IBV_WR_RDMA_READ, .id = 1, .length = BYTES, .rkey = mr->rkey,
	     .remote_address = (uintptr_t)memory);
	expect_send(p.b, 1);
	expect_data(p.b, 0, BYTES, PATTERN(1));
}

static void count_region_mappings(struct endpoint *ep, void *count)
{
	FILE *maps = must(fopen("/proc/self/maps", "r"));
	char line[512];

	(void)ep;
	while (fgets(line, sizeof(line), maps))
		*(unsigned int *)count += strstr(line, "memfd:region") != NULL;
	fclose(maps);
}

static unsigned int region_mappings(struct endpoint *ep)
{
	unsigned int count = 0;

	endpoint_call(ep, count_region_mappings, &count, sizeof(count));
	return count;
}

TEST(files_that_come_and_go_at_one_address_are_told_apart_and_let_go)
{
	struct pair p = pair_open(OPTIONS());
	uint8_t *memory = private_memory(BYTES);
	unsigned int descriptors = open_descriptors(getpid());

	for (int i = 0; i < 300; i++) {
		int fd = memfd_of(BYTES);

		map_file_at(memory, BYTES, fd, 0);

		struct ibv_mr *first = must(ibv_reg_mr(p.a->pd, memory, 100, FULL_ACCESS));
		struct ibv_mr *second = must(ibv_reg_mr(p.a->pd, memory + 50, 5000, FULL_ACCESS));

		close(fd);
		expect_reachable(p, TARGET(first->rkey, memory, 100), memory);
		assert_ok(ibv_dereg_mr(first));
		expect_reachable(p, TARGET(second->rkey, memory + 50, 5000), memory + 50);
		assert_ok(ibv_dereg_mr(second));
	}
	assert_int_equal(open_descriptors(getpid()), descriptors);
	assert_int_equal(region_mappings(p.a), 1);
	assert_in_range(region_mappings(p.b), 0, 1);
}

TEST(registration_neither_drops_nor_keeps_the_programs_file_locks)
{
	struct pair p = pair_open(OPTIONS());
	int fd = new_file(), other = open(path, O_RDWR);
	struct flock lock = {.l_type = F_WRLCK};
	uint8_t *memory = map(fd, MAP_SHARED);

	assert_ok(unlink(path));
	assert_ok(fcntl(fd, F_SETLK, &lock));

	struct ibv_mr *mr = must(ibv_reg_mr(p.a->pd, memory, BYTES, FULL_ACCESS));

	expect_reachable(p, TARGET(mr->rkey, memory, 100), memory);
	assert_ok(fcntl(other, F_OFD_GETLK, &lock));
	assert_int_equal(lock.l_type, F_WRLCK);

	assert_ok(fcntl(fd, F_SETLK, &(struct flock){.l_type = F_UNLCK}));
	assert_ok(flock(fd, LOCK_EX));
	must(ibv_reg_mr(p.a->pd, memory, BYTES, FULL_ACCESS));
	assert_ok(munmap(memory, BYTES));
	close(fd);
	assert_ok(flock(other, LOCK_EX | LOCK_NB));
}

/* The kernel shows the advice as "hg" among a mapping's flags. */
static bool is_advised_huge(const void *address)
{
	FILE *smaps = must(fopen("/proc/self/smaps", "r"));
	bool inside = false, advised = false;
	char line[512], *end;

	while (fgets(line, sizeof(line), smaps)) {
		uintptr_t start = strtoul(line, &end, 16);

		if (*end == '-')
			inside = start <= (uintptr_t)address &&
				 (uintptr_t)address < strtoul(end + 1, NULL, 16);
		advised |= inside && strstr(line, "VmFlags:") && strstr(line, " hg");
	}
	fclose(smaps);
	return advised;
}

static const bool with_huge_pages[] = {true, false};

TEST_ROWS(a_large_mr_asks_for_huge_pages_and_its_mapping_stays_whole, with_huge_pages)
{
	bool kernel_has_them = !access("/sys/kernel/mm/transparent_hugepage", F_OK);

	use_settings("MR_HUGEPAGES=off", !*row);

	struct pair p = pair_open(OPTIONS());
	uint8_t *memory = private_memory(256 * MIB);

	pattern_fill(memory, 4 * MIB, PATTERN(100));
	must(ibv_reg_mr(p.a->pd, memory, 8 * MIB, FULL_ACCESS));
	assert_false(is_advised_huge(memory));
	must(ibv_reg_mr(p.a->pd, memory + PAGE, 250 * MIB, FULL_ACCESS));
	assert_int_equal(is_advised_huge(memory), *row && kernel_has_them);
	pattern_check(memory, 4 * MIB, PATTERN(100));
	assert_ptr_not_equal(mremap(memory, 256 * MIB, 512 * MIB, MREMAP_MAYMOVE), MAP_FAILED);
}
