#include "daemon/handles.h"

#include "daemon/last_signal.h"
#include "daemon/shelf.h"
#include "fabric/aperture.h"
#include "fabric/descriptors.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>

struct kept_descriptor {
	uint64_t handle; /* first: it is the tree's key */
	struct shelved_fd shelved;
	struct last_signal *last_signal;
	LIST_ENTRY(kept_descriptor) of_owner;
};

static void *tree;

static int compare_handles(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a;
	uint64_t right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

static struct kept_descriptor *find(uint64_t handle)
{
	struct kept_descriptor **node = tfind(&handle, &tree, compare_handles);

	return node ? *node : NULL;
}

uint64_t handle_new(void)
{
	static uint64_t last;

	/* They start anywhere, so that a handle from an earlier daemon means nothing here. */
	if (!last)
		last = directory->instance >> 2;
	return ++last;
}

static void drop(struct kept_descriptor *kept)
{
	tdelete(kept, &tree, compare_handles);
	LIST_REMOVE(kept, of_owner);
	descriptor_evict(kept->handle);
	last_signal_release(kept->last_signal);
	shelf_drop(kept->shelved);
	free(kept);
}

int handle_keep(struct handle_list *owner, int fd, uint64_t *handle)
{
	struct kept_descriptor *kept = malloc(sizeof(*kept));
	int error = kept ? shelf_put(fd, &kept->shelved) : ENOMEM;

	if (error) {
		free(kept);
		return error;
	}
	kept->handle = handle_new();
	kept->last_signal = last_signal_arm(fd);
	LIST_INSERT_HEAD(owner, kept, of_owner);
	if (!tsearch(kept, &tree, compare_handles)) {
		drop(kept);
		return ENOMEM;
	}
	*handle = kept->handle;
	return 0;
}

void handles_drop(struct handle_list *owner)
{
	for (struct kept_descriptor *kept = LIST_FIRST(owner), *next; kept; kept = next) {
		next = LIST_NEXT(kept, of_owner);
		drop(kept);
	}
}

int serve_fetch_fd(struct request *request)
{
	struct kept_descriptor *kept = find(request->message->arguments[0]);

	return kept ? shelf_get(kept->shelved, &request->fd_out) : ENOENT;
}

int serve_withdraw_fd(struct request *request)
{
	struct kept_descriptor *kept = find(request->message->arguments[0]);

	if (!kept)
		return ENOENT;
	drop(kept);
	apertures_sweep();
	return 0;
}
