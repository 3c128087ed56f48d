#include "regions.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "pattern.h"

static void request(struct pair p, enum ibv_wr_opcode opcode, struct target target, enum ibv_wc_status status)
{
	/* A request's field of 0 stands for the peer's own buffer, so the address goes in as an offset. */
	struct request request = {.opcode = opcode,
				  .length = target.length,
				  .rkey = target.rkey,
				  .remote_offset = target.address - p.b->target.buffer};

	test_ok(post_request(p.b, &request), "posting a request");
	expect_completion(p.b, SENDS, 0, status);
}

void reach_target(struct pair p, struct target target, void *memory)
{
	static unsigned int round;
	uint64_t written = PATTERN(++round), read = PATTERN(++round);

	fill(p.b, 0, target.length, written);
	request(p, IBV_WR_RDMA_WRITE, target, IBV_WC_SUCCESS);
	pattern_check(memory, target.length, written);
	pattern_fill(memory, target.length, read);
	request(p, IBV_WR_RDMA_READ, target, IBV_WC_SUCCESS);
	check_buffer(p.b, 0, target.length, read);
}

void miss_target(struct pair p, enum ibv_wr_opcode opcode, struct target target)
{
	request(p, opcode, target, IBV_WC_REM_ACCESS_ERR);
	reconnect(p);
}

uint8_t *aligned_memory(size_t bytes)
{
	size_t alignment = 16 * MIB;
	uint8_t *memory = private_memory(bytes + alignment);

	return memory + (-(uintptr_t)memory & (alignment - 1));
}

void map_file_at(void *address, size_t bytes, int fd, size_t offset)
{
	assert_ptr_equal(
		mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, (off_t)offset),
		address);
}

int memfd_of(size_t bytes)
{
	int fd = memfd_create("region", MFD_CLOEXEC);

	test_ok(ftruncate(fd, (off_t)bytes), "sizing a memfd");
	return fd;
}

void use_settings(const char *assignments, bool on)
{
	char *list = test_must(strdup(assignments), "strdup");

	for (char *rest = list, *word; (word = strsep(&rest, " ")) && *word;) {
		const char *name = text("VERBENA_%s", strsep(&word, "="));

		test_ok(on ? setenv(name, word, 1) : unsetenv(name), name);
	}
	free(list);
}
