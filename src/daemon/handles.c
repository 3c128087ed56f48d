#include "daemon/handles.h"

#include "fabric/link.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <unistd.h>

struct kept_descriptor {
	uint64_t handle; /* first: it is the tree's key */
	int fd;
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
	if (kept->fd >= 0)
		close(kept->fd);
	free(kept);
}

int handle_keep(struct handle_list *owner, int fd, uint64_t *handle)
{
	struct kept_descriptor *kept = malloc(sizeof(*kept));

	if (!kept)
		return ENOMEM;
	*kept = (struct kept_descriptor){.handle = handle_new(), .fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)};
	LIST_INSERT_HEAD(owner, kept, of_owner);

	int error = kept->fd < 0 ? errno : 0;

	if (!error && !tsearch(kept, &tree, compare_handles))
		error = ENOMEM;
	if (error)
		drop(kept);
	else
		*handle = kept->handle;
	return error;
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

	if (!kept)
		return ENOENT;
	request->fd_out = fcntl(kept->fd, F_DUPFD_CLOEXEC, 0);
	return request->fd_out < 0 ? errno : 0;
}

int serve_withdraw_fd(struct request *request)
{
	struct kept_descriptor *kept = find(request->message->arguments[0]);

	if (!kept)
		return ENOENT;
	drop(kept);
	return 0;
}
