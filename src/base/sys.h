/* System calls made behind libc's back. UCX and libfabric patch libc's mapping calls to run their own
 * callbacks, which may call verbs; and close() is a cancellation point that preloads wrap. */
#pragma once

#include "base/bits.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { NS_PER_US = 1000, NS_PER_MS = 1000000, NS_PER_S = 1000000000 };

/* NULL on failure, with errno set. */
static inline void *sys_mmap(void *address, size_t length, int protection, int flags, int fd, uint64_t offset)
{
#ifdef __SANITIZE_THREAD__ /* which must see that the addresses have a new use */
	long mapped = (long)mmap(address, length, protection, flags, fd, (off_t)offset);
#else
	long mapped = syscall(SYS_mmap, address, length, protection, flags, fd, offset);
#endif

	return mapped == -1 ? NULL : as_pointer((uint64_t)mapped);
}

/* Zeroed private memory that costs nothing until it is touched. */
static inline void *sys_reserve(size_t length)
{
	return sys_mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
			0);
}

static inline void sys_munmap(void *address, size_t length)
{
	syscall(SYS_munmap, address, length);
}

static inline int sys_madvise(void *address, size_t length, int advice)
{
	return (int)syscall(SYS_madvise, address, length, advice);
}

static inline size_t sys_page_bytes(void)
{
	return (size_t)getpagesize();
}

/* Close-on-exec; -1 on failure, with errno set. */
static inline int sys_open(const char *path, int flags)
{
	return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC);
}

static inline void sys_close(int fd)
{
	syscall(SYS_close, fd);
}

static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static inline uint64_t now_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}
