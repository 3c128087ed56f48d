/* A descriptor that lives in someone else's program, which may close it and reuse its number. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* All zeros is none. */
struct owned_fd {
	int fd;
	dev_t device;
	ino_t inode;
};

struct owned_fd owned_fd_take(int fd);

/* Whether the number still names the same file. One system call. */
bool owned_fd_intact(const struct owned_fd *owned);

/* Closes it, unless the number is someone else's by now. Async-signal-safe. */
void owned_fd_close(struct owned_fd *owned);

/* Moves `fd` off the numbers 0 to 2, where a program that has closed its standard streams would print
 * into it. On failure it closes `fd` and gives -1. */
int fd_above_stdio(int fd);
