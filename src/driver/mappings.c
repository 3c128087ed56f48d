/* Asks with the PROCMAP_QUERY request of Linux 6.11, whose cost does not grow with the number of mappings.
 * Older kernels only print the whole list. */
#include "driver/mappings.h"

#include "base/order.h"
#include "base/sys.h"
#include "fabric/link.h"
#include "fabric/owned_fd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

/* Not /proc/self, which shows no mappings once the first thread has exited. */
#define MAPS_PATH "/proc/thread-self/maps"

/* The kernel's struct procmap_query, which installed headers may lack. */
struct map_query {
	uint64_t size, flags, address;
	uint64_t start, end, permissions, page_bytes, file_offset, inode;
	uint32_t major, minor;
	uint32_t name_bytes, build_id_bytes;
	uint64_t name, build_id;
};

#define MAP_QUERY _IOWR('f', 17, struct map_query)
enum { QUERY_READABLE = 1, QUERY_WRITABLE = 2, QUERY_SHARED = 8 };

/* The space that opened the descriptor, above its number: a forked child's would describe the parent. */
static _Atomic uint64_t kept_descriptor;
static atomic_bool kernel_lacks_query;

static int query(int fd, uint64_t address, struct mapping *mapping)
{
	struct map_query answer = {
		.size = sizeof(answer),
		.address = address,
		.name_bytes = sizeof(mapping->name),
		.name = (uintptr_t)mapping->name,
	};

	mapping->name[0] = '\0';
	if (syscall(SYS_ioctl, fd, MAP_QUERY, &answer))
		return errno == ENOENT ? EFAULT : ENOTTY;
	mapping->start = answer.start;
	mapping->end = answer.end;
	mapping->file_offset = answer.file_offset;
	mapping->device = makedev(answer.major, answer.minor);
	mapping->inode = answer.inode;
	mapping->readable = answer.permissions & QUERY_READABLE;
	mapping->writable = answer.permissions & QUERY_WRITABLE;
	mapping->shared = answer.permissions & QUERY_SHARED;
	return 0;
}

/* ENOTTY if the list has to be read. A kept descriptor that fails is not closed: the program has done that,
 * and its number may be another file's by now. */
static int query_self(uint64_t address, struct mapping *mapping)
{
	uint64_t space = load_relaxed(&membership->space);
	uint64_t kept = load_relaxed(&kept_descriptor);
	int error = kept >> 32 == space ? query((int)(uint32_t)kept, address, mapping) : ENOTTY;

	if (error != ENOTTY || load_relaxed(&kernel_lacks_query))
		return error;

	int fd = fd_above_stdio(sys_open(MAPS_PATH, O_RDONLY));

	if (fd < 0)
		return errno;
	error = query(fd, address, mapping);
	if (error == ENOTTY)
		store_relaxed(&kernel_lacks_query, true);
	if (error == ENOTTY || !atomic_compare_exchange_strong(&kept_descriptor, &kept, space << 32 | fd))
		sys_close(fd);
	return error;
}

/* "start-end rwxs offset major:minor inode   name" */
static void parse_line(char *line, struct mapping *mapping)
{
	char *at;

	mapping->start = strtoull(line, &at, 16);
	mapping->end = strtoull(at + 1, &at, 16);
	mapping->readable = at[1] == 'r';
	mapping->writable = at[2] == 'w';
	mapping->shared = at[4] == 's';
	mapping->file_offset = strtoull(at + 5, &at, 16);

	unsigned major = strtoul(at, &at, 16);
	unsigned minor = strtoul(at + 1, &at, 16);

	mapping->device = makedev(major, minor);
	mapping->inode = strtoull(at, &at, 10);
	at += strspn(at, " ");
	snprintf(mapping->name, sizeof(mapping->name), "%.*s", (int)strcspn(at, "\n"), at);
}

static int read_on(FILE *text, uint64_t address, struct mapping *mapping)
{
	char *line = NULL;
	size_t capacity = 0;

	mapping->end = 0;
	while (mapping->end <= address && getline(&line, &capacity, text) > 0)
		parse_line(line, mapping);
	free(line);
	return mapping->end > address && mapping->start <= address ? 0 : EFAULT;
}

int mapping_at(struct mapping_reader *reader, uint64_t address, struct mapping *mapping)
{
	if (!reader->text) {
		int error = query_self(address, mapping);

		if (error != ENOTTY)
			return error;
		reader->text = fopen(MAPS_PATH, "rce");
	}
	return reader->text ? read_on(reader->text, address, mapping) : errno;
}

void mapping_reader_close(struct mapping_reader *reader)
{
	if (reader->text)
		fclose(reader->text);
	reader->text = NULL;
}
