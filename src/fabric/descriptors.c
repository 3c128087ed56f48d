/* A borrower counts itself in and then checks the entry's handle; an evictor clears the handle and then
 * checks the count. So one of them sees the other, and a hit takes no lock. */
#include "fabric/descriptors.h"

#include "base/order.h"
#include "base/sys.h"
#include "fabric/link.h"
#include "fabric/owned_fd.h"

#include <errno.h>

enum { CACHED_DESCRIPTORS = 128, HINTS = 4096 };

struct cached_descriptor {
	OWN_LINE _Atomic uint64_t handle; /* 0 while free */
	_Atomic uint32_t borrowers;
	atomic_bool recently_used;
	struct owned_fd file;
};

static struct cached_descriptor cache[CACHED_DESCRIPTORS];
static _Atomic uint8_t hints[HINTS]; /* where a handle was last found */
static unsigned clock_hand;

static struct cached_descriptor *find(uint64_t handle)
{
	_Atomic uint8_t *hint = &hints[handle % HINTS];
	unsigned first = load_relaxed(hint);

	if (likely(load_relaxed(&cache[first].handle) == handle))
		return &cache[first];
	for (unsigned i = 0; i < CACHED_DESCRIPTORS; i++) {
		if (load_relaxed(&cache[i].handle) == handle) {
			store_relaxed(hint, (uint8_t)i);
			return &cache[i];
		}
	}
	return NULL;
}

static struct cached_descriptor *find_and_hold(uint64_t handle)
{
	struct cached_descriptor *entry = find(handle);

	if (!entry)
		return NULL;
	atomic_fetch_add(&entry->borrowers, 1);
	if (unlikely(atomic_load(&entry->handle) != handle)) {
		atomic_fetch_sub(&entry->borrowers, 1);
		return NULL;
	}
	store_relaxed(&entry->recently_used, true);
	return entry;
}

/* This and the next two need the descriptor lock. False if the entry is borrowed. */
static bool evict(struct cached_descriptor *entry)
{
	uint64_t handle = atomic_exchange(&entry->handle, 0);

	if (atomic_load(&entry->borrowers)) {
		store_release(&entry->handle, handle);
		return false;
	}
	owned_fd_close(&entry->file);
	return true;
}

static struct cached_descriptor *make_room(void)
{
	struct cached_descriptor *entry = find(0);

	if (entry)
		return entry;
	for (unsigned tried = 0; tried < 2 * CACHED_DESCRIPTORS; tried++) {
		entry = &cache[clock_hand++ % CACHED_DESCRIPTORS];
		if (!atomic_exchange(&entry->recently_used, false) && evict(entry))
			return entry;
	}
	return NULL;
}

static struct borrowed_descriptor insert(uint64_t handle, int fd)
{
	struct cached_descriptor *entry = find_and_hold(handle);

	if (entry) {
		sys_close(fd); /* another thread was quicker */
		return (struct borrowed_descriptor){entry->file.fd, entry};
	}
	entry = make_room();
	if (entry) {
		entry->file = owned_fd_take(fd);
		atomic_fetch_add(&entry->borrowers, 1);
		store_release(&entry->handle, handle);
	}
	return (struct borrowed_descriptor){fd, entry};
}

static void evict_unused(bool even_recent)
{
	pthread_mutex_lock(&membership->descriptor_lock);
	for (unsigned i = 0; i < CACHED_DESCRIPTORS; i++)
		if (load_relaxed(&cache[i].handle) &&
		    (!atomic_exchange(&cache[i].recently_used, false) || even_recent))
			evict(&cache[i]);
	pthread_mutex_unlock(&membership->descriptor_lock);
}

void descriptors_age(void)
{
	evict_unused(false);
}

void descriptor_evict(uint64_t handle)
{
	pthread_mutex_lock(&membership->descriptor_lock);

	struct cached_descriptor *entry = find(handle);

	if (entry)
		evict(entry);
	pthread_mutex_unlock(&membership->descriptor_lock);
}

void descriptors_forget(void)
{
	for (unsigned i = 0; i < CACHED_DESCRIPTORS; i++) {
		if (!load_relaxed(&cache[i].handle))
			continue;
		store_relaxed(&cache[i].handle, 0);
		owned_fd_close(&cache[i].file);
	}
}

int descriptor_publish(uint32_t function, int fd, uint64_t *handle)
{
	struct message message = {.call = CALL_PUBLISH_FD, .function = function};
	int error = fabric_call(&message, fd, NULL);

	if (!error)
		*handle = message.arguments[0];
	return error;
}

void descriptor_withdraw(uint64_t handle)
{
	if (!handle)
		return;
	fabric_call(&(struct message){.call = CALL_WITHDRAW_FD, .arguments = {handle}}, -1, NULL);
	descriptor_evict(handle);
}

static int fetch(uint64_t handle, int *fd)
{
	return fabric_call(&(struct message){.call = CALL_FETCH_FD, .arguments = {handle}}, -1, fd);
}

int descriptor_fetch(uint64_t handle)
{
	int fd = -1;
	int error = handle ? fetch(handle, &fd) : ENOENT;

	if (error == EMFILE) {
		evict_unused(true);
		error = fetch(handle, &fd);
	}
	if (error)
		errno = error;
	return fd;
}

static COLD struct borrowed_descriptor borrow_slowly(uint64_t handle)
{
	struct borrowed_descriptor borrowed = {.fd = descriptor_fetch(handle)};

	if (borrowed.fd < 0)
		return borrowed;
	pthread_mutex_lock(&membership->descriptor_lock);
	borrowed = insert(handle, borrowed.fd);
	pthread_mutex_unlock(&membership->descriptor_lock);
	return borrowed;
}

struct borrowed_descriptor descriptor_borrow(uint64_t handle)
{
	struct cached_descriptor *entry = handle ? find_and_hold(handle) : NULL;

	return likely(entry) ? (struct borrowed_descriptor){entry->file.fd, entry} : borrow_slowly(handle);
}

void descriptor_return(struct borrowed_descriptor borrowed)
{
	if (likely(borrowed.entry))
		atomic_fetch_sub_explicit(&borrowed.entry->borrowers, 1, memory_order_release);
	else if (borrowed.fd >= 0)
		sys_close(borrowed.fd);
}
