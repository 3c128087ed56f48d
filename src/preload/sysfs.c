#include "preload/sysfs.h"

#include "base/bits.h"
#include "fabric/link.h"
#include "wire/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* libibverbs exports these two, but declares them in no public header. */
const char *ibv_get_sysfs_path(void);
int ibv_read_sysfs_file(const char *folder, const char *file, char *text, size_t size);

static const char *const own_folders[] = {
	"/sys/class/infiniband",
	"/sys/class/infiniband_verbs",
	"/sys/class/misc/rdma_cm",
	"/dev/infiniband",
};

/* What follows `folder` in `path`; NULL if the path lies elsewhere. */
static const char *after_folder(const char *path, const char *folder)
{
	for (; *folder; folder++) {
		if (*path++ != *folder)
			return NULL;
		while (*folder == '/' && *path == '/')
			path++;
	}
	return !*path || *path == '/' ? path : NULL;
}

static bool is_node(const char *path, const char *node)
{
	const char *rest = path ? after_folder(path, node) : NULL;

	return rest && !*rest;
}

bool sysfs_is_cm_node(const char *path)
{
	return is_node(path, "/dev/infiniband/rdma_cm");
}

static int ask_for_folder(struct message *message)
{
	int error = fabric_call(message, -1, NULL);

	if (error)
		explain("the device has no sysfs entries, which need a writable /dev/shm or /tmp: %s",
			strerror(error));
	return error;
}

COLD static const char *in_daemons_folder(const char *path, struct path_buffer *buffer)
{
	struct message message = {.call = CALL_SYSFS};
	int saved_errno = errno;

	/* Programs only check that a node is a character device that they may use. */
	if (sysfs_is_cm_node(path) || is_node(path, "/dev/infiniband/uverbs0"))
		return _PATH_DEVNULL;

	bool found = !wire_join() && !ask_for_folder(&message) &&
		     snprintf(buffer->text, sizeof(buffer->text), "%.*s%s", (int)sizeof(message.arguments),
			      (const char *)message.arguments, path) < (int)sizeof(buffer->text);

	errno = saved_errno;
	return found ? buffer->text : path;
}

const char *sysfs_redirect(const char *path, struct path_buffer *buffer)
{
	for (size_t i = 0; path && i < ARRAY_SIZE(own_folders); i++)
		if (unlikely(after_folder(path, own_folders[i])))
			return in_daemons_folder(path, buffer);
	return path;
}

const char *ibv_get_sysfs_path(void)
{
	return "/sys";
}

/* Gives the length of the text, without its last newline; -1 if there is no room to end it. */
int ibv_read_sysfs_file(const char *folder, const char *file, char *text, size_t size)
{
	char *path;

	if (asprintf(&path, "%s/%s", folder, file) < 0)
		return -1;

	int fd = open(path, O_RDONLY | O_CLOEXEC);

	free(path);
	if (fd < 0)
		return -1;

	ssize_t length = read(fd, text, size);

	close(fd);
	if (length > 0 && text[length - 1] == '\n')
		length--;
	if (length < 0 || (size_t)length >= size)
		return -1;
	text[length] = '\0';
	return (int)length;
}
