/* Descriptors that one process publishes through the daemon, and a bounded cache of those of others. */
#pragma once

#include <stdint.h>

/* The daemon keeps a copy of `fd` until it is withdrawn or the function goes. Silent. */
int descriptor_publish(uint32_t function, int fd, uint64_t *handle);
void descriptor_withdraw(uint64_t handle);

/* A new descriptor that the caller closes; -1 with errno set. */
int descriptor_fetch(uint64_t handle);

struct borrowed_descriptor {
	int fd; /* -1 if there is none, with errno set */
	struct cached_descriptor *entry;
};

struct borrowed_descriptor descriptor_borrow(uint64_t handle);
void descriptor_return(struct borrowed_descriptor borrowed);

/* Closes the cached copy of one descriptor, or of those not borrowed since the last such call. */
void descriptor_evict(uint64_t handle);
void descriptors_age(void);

/* Empties the cache, after a fork or after the program has closed our descriptors. Async-signal-safe. */
void descriptors_forget(void);
