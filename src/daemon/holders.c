#include "daemon/holders.h"

#include "daemon/clients.h"
#include "daemon/functions.h"
#include "daemon/spaces.h"
#include "device/eq.h"
#include "device/revoke.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

struct holder {
	struct watch socket; /* the daemon's end */
	struct hosted_function *function;
	uint64_t handle;
	uint32_t space; /* that it was given to */
	ino_t client_inode;
	uint32_t eq;
	bool full; /* tokens wait for room in the socket */
	LIST_ENTRY(holder) link;
};

/* Drops the holders that have closed, and with the last of them the function. True if it lives on; its
 * opener is then up to date. */
static bool reap(struct hosted_function *function)
{
	bool held = false;
	uint32_t opener = 0;

	for (struct holder *holder = LIST_FIRST(&function->holders), *next; holder; holder = next) {
		next = LIST_NEXT(holder, link);
		if (!watch_hung_up(&holder->socket)) {
			held = true;
			if (!function->is_xrc_domain && space_is_registered(holder->space))
				opener = holder->space;
			continue;
		}
		LIST_REMOVE(holder, link);
		loop_close(&holder->socket);
		free(holder);
	}
	if (held)
		store_release(&control_of(function->view)->opener, opener);
	else
		function_destroy(function);
	return held;
}

static void announce(struct holder *holder)
{
	static const char tokens[EQ_DEPTH];
	struct function *view = holder->function->view;
	struct eq_context *eq = eq_at(view, holder->eq);
	uint64_t announced = load_relaxed(&eq->announced);
	int64_t owed = (int64_t)(eq_produced(view, holder->eq) - announced);
	ssize_t sent = 0;

	if (owed > 0 && eq->signal == holder->handle) {
		owed = MIN(owed, EQ_DEPTH);
		sent = MAX(send(holder->socket.fd, tokens, (size_t)owed, MSG_DONTWAIT | MSG_NOSIGNAL), 0);
		store_release(&eq->announced, announced + (uint64_t)sent);
	} else {
		owed = 0;
	}
	if (holder->full != (sent < owed)) {
		holder->full = sent < owed;
		loop_watch(&holder->socket, holder->full ? EPOLLOUT : 0);
	}
}

static void holder_ready(struct watch *watch, uint32_t events)
{
	struct holder *holder = container_of(watch, struct holder, socket);

	if (events & (EPOLLHUP | EPOLLERR))
		reap(holder->function);
	else
		announce(holder);
}

/* Gives the client's end in `*client_fd`, even on failure. */
static int open_sockets(struct holder *holder, int *client_fd)
{
	struct stat status;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return errno;
	*client_fd = ends[1];
	holder->socket = (struct watch){ends[0], holder_ready};

	int error = fstat(ends[1], &status) ? errno : loop_watch(&holder->socket, 0);

	if (error)
		close(ends[0]);
	else
		holder->client_inode = status.st_ino;
	return error;
}

/* Answers the request with a new holder. A function that is left with none is destroyed. */
static int add_holder(struct hosted_function *function, struct request *request)
{
	struct holder *holder = calloc(1, sizeof(*holder));
	int error = holder ? open_sockets(holder, &request->fd_out) : ENOMEM;

	if (error) {
		free(holder);
		reap(function);
		return error;
	}
	holder->function = function;
	holder->handle = handle_new();
	holder->space = request->client->space;
	LIST_INSERT_HEAD(&function->holders, holder, link);
	reap(function);
	request->message->function = function->id;
	request->message->arguments[0] = holder->handle;
	return 0;
}

int serve_open_function(struct request *request)
{
	struct hosted_function *function;
	int error = function_create(request->client->space, false, &function);

	return error ? error : add_holder(function, request);
}

int serve_import_function(struct request *request)
{
	struct hosted_function *function;
	struct holder *holder;
	struct stat status;

	if (fstat(request->fd_in, &status) || !S_ISSOCK(status.st_mode))
		return EINVAL;
	LIST_FOREACH(function, &hosted_functions, link)
		LIST_FOREACH(holder, &function->holders, link)
			if (holder->client_inode == status.st_ino && !function->is_xrc_domain)
				return add_holder(function, request);
	return EINVAL;
}

static struct hosted_function *find_xrc_domain(const struct stat *name)
{
	struct hosted_function *function;

	LIST_FOREACH(function, &hosted_functions, link)
		if (function->is_xrc_domain && function->name_inode == name->st_ino &&
		    function->name_device == name->st_dev)
			return reap(function) ? function : NULL;
	return NULL;
}

/* Holds the file so that its inode is not reused; by path, so as not to hold the client's locks on it. */
static void name_xrc_domain(struct hosted_function *domain, int fd, const struct stat *name)
{
	char path[32];
	uint64_t handle;

	domain->name_device = name->st_dev;
	domain->name_inode = name->st_ino;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	fd = open(path, O_PATH | O_CLOEXEC);
	if (fd >= 0) {
		handle_keep(&domain->handles, fd, &handle);
		close(fd);
	}
}

/* The errors are those of the kernel's uverbs. */
int serve_open_xrc_domain(struct request *request)
{
	uint64_t flags = request->message->arguments[0];
	struct stat name;
	bool named = !fstat(request->fd_in, &name);
	struct hosted_function *domain = named ? find_xrc_domain(&name) : NULL;

	if (domain)
		return flags & O_EXCL ? EINVAL : add_holder(domain, request);
	if (named && !(flags & O_CREAT))
		return EAGAIN;

	int error = function_create(request->client->space, true, &domain);

	if (error)
		return error;
	if (named)
		name_xrc_domain(domain, request->fd_in, &name);
	return add_holder(domain, request);
}

int serve_probe_function(struct request *request)
{
	struct hosted_function *function = hosted_function(request->message->function);
	struct holder *holder;

	if (!function)
		return ENODEV;
	if (!client_is_daemon(request->client))
		return reap(function) ? 0 : ENODEV;
	/* Our own engine is asking, and nothing may be destroyed under it. */
	LIST_FOREACH(holder, &function->holders, link)
		if (!watch_hung_up(&holder->socket))
			return 0;
	return ENODEV;
}

int serve_announce_events(struct request *request)
{
	struct hosted_function *function = hosted_function(request->message->function);
	uint32_t eq = (uint32_t)request->message->arguments[0];
	struct holder *holder;

	if (!function)
		return ENODEV;
	if (!eq_at(function->view, eq)->asynchronous && !client_is_daemon(request->client)) {
		eq_signal(function->view, eq);
		return 0;
	}
	LIST_FOREACH(holder, &function->holders, link) {
		if (holder->handle == eq_at(function->view, eq)->signal) {
			holder->eq = eq;
			announce(holder);
			return 0;
		}
	}
	return ENOENT;
}

static bool was_held_by(const struct hosted_function *function, uint32_t space)
{
	struct holder *holder;

	LIST_FOREACH(holder, &function->holders, link)
		if (holder->space == space)
			return true;
	return false;
}

void holders_forget_space(uint32_t space)
{
	for (struct hosted_function *function = LIST_FIRST(&hosted_functions), *next; function;
	     function = next) {
		next = LIST_NEXT(function, link);
		if (was_held_by(function, space) && reap(function)) {
			function_changed(function->view);
			revoke_pending_syscalls(function->id);
		}
	}
}
