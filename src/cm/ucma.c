/* Checks each command's framing, finds its id, runs its handler and copies out the response. */
#include "cm/ucma.h"

#include "base/bits.h"
#include "base/explain.h"
#include "cm/batch.h"
#include "cm/commands.h"
#include "cm/session.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* Offsets in a command, of which 0 means that it has no such member. */
static const struct command {
	ucma_handler *handler;
	uint16_t id_at;
	uint16_t response_at;
	uint16_t least_response_bytes;
} commands[UCMA_COMMANDS] = {
#define AT(member) (offsetof(struct ucma_call, in.member) - offsetof(struct ucma_call, in))
	[UCMA_CMD_CREATE_ID] = {ucma_create_id, 0, AT(create_id.response), sizeof(uint32_t)},
	[UCMA_CMD_DESTROY_ID] = {ucma_destroy_id, AT(destroy_id.id), AT(destroy_id.response),
				 sizeof(uint32_t)},
	[UCMA_CMD_LEAVE_MCAST] = {ucma_destroy_id, AT(destroy_id.id), AT(destroy_id.response),
				  sizeof(uint32_t)},
	[UCMA_CMD_MIGRATE_ID] = {ucma_migrate_id, 0, AT(migrate_id.response), sizeof(uint32_t)},
	[UCMA_CMD_BIND_IP] = {ucma_bind_ip, AT(bind_ip.id), 0, 0},
	[UCMA_CMD_BIND] = {ucma_bind, AT(bind.id), 0, 0},
	[UCMA_CMD_LISTEN] = {ucma_listen, AT(listen.id), 0, 0},
	[UCMA_CMD_SET_OPTION] = {ucma_set_option, AT(set_option.id), 0, 0},
	[UCMA_CMD_RESOLVE_IP] = {ucma_resolve_ip, AT(resolve_ip.id), 0, 0},
	[UCMA_CMD_RESOLVE_ADDR] = {ucma_resolve_addr, AT(resolve_addr.id), 0, 0},
	[UCMA_CMD_RESOLVE_ROUTE] = {ucma_resolve_route, AT(resolve_route.id), 0, 0},
	[UCMA_CMD_JOIN_IP_MCAST] = {ucma_join_ip_mcast, AT(join_ip_mcast.id), AT(join_ip_mcast.response),
				    sizeof(uint32_t)},
	[UCMA_CMD_JOIN_MCAST] = {ucma_join_mcast, AT(join_mcast.id), AT(join_mcast.response),
				 sizeof(uint32_t)},
	[UCMA_CMD_QUERY_ROUTE] = {ucma_query_route, AT(query.id), AT(query.response),
				  offsetof(struct ucma_abi_query_route_resp, ibdev_index)},
	[UCMA_CMD_QUERY] = {ucma_query, AT(query.id), AT(query.response), sizeof(uint64_t)},
	[UCMA_CMD_INIT_QP_ATTR] = {ucma_init_qp_attr, AT(init_qp_attr.id), AT(init_qp_attr.response),
				   sizeof(struct ib_uverbs_qp_attr)},
	[UCMA_CMD_CONNECT] = {ucma_connect, AT(connect.id), 0, 0},
	[UCMA_CMD_ACCEPT] = {ucma_accept, AT(accept.id), 0, 0},
	[UCMA_CMD_REJECT] = {ucma_reject, AT(reject.id), 0, 0},
	[UCMA_CMD_DISCONNECT] = {ucma_disconnect, AT(disconnect.id), 0, 0},
	[UCMA_CMD_NOTIFY] = {ucma_notify, AT(notify.id), 0, 0},
	[UCMA_CMD_GET_EVENT] = {ucma_get_event, 0, AT(get_event.response),
				offsetof(struct ucma_abi_event_resp, param) +
					sizeof(struct ucma_abi_conn_param)},
	[UCMA_WRITE_EVENT] = {ucma_write_event, AT(write_event.id), 0, 0},
#undef AT
};

static int as_libc_result(int error, int result)
{
	if (!error)
		return result;
	errno = error;
	return -1;
}

int ucma_open(int flags)
{
	int fd = -1;

	session_lock();

	int error = session_open_channel(flags, &fd);

	session_unlock();
	return as_libc_result(error, fd);
}

bool ucma_is_channel(int fd)
{
	struct channel_name name;

	return session_has_opened_channel() && channel_name_of(fd, &name);
}

int ucma_find_id(uint32_t handle, uint32_t channel, struct id **id)
{
	*id = id_find(handle);
	if (!*id || (*id)->state == ID_BELL)
		return refuse(ENOENT, "this process has no rdma_cm_id with the handle %#x", handle);
	if ((*id)->channel != channel)
		return refuse(EINVAL, "the rdma_cm_id with the handle %#x is on another event channel",
			      handle);
	return 0;
}

static int run_locked(const struct command *command, struct ucma_call *call)
{
	uint32_t handle;

	session_lock();

	int error = session_channel(&call->channel_name, &call->channel);

	memcpy(&handle, (const char *)&call->in + command->id_at, sizeof(handle));
	if (!error && command->id_at)
		error = ucma_find_id(handle, call->channel, &call->id);
	if (!error)
		error = command->handler(call);

	int unsent = session_unlock();

	return error ? error : unsent;
}

/* The socket gives what a blocked read would: EAGAIN under O_NONBLOCK, EINTR or a restart, cancellation. */
static int await_event(const struct ucma_call *call)
{
	struct channel_name name;
	char byte;

	batch_count_waiter(1);

	int error = recv(call->fd, &byte, sizeof(byte), MSG_PEEK) < 0 ? errno : 0;

	batch_count_waiter(-1);
	if (error == EAGAIN || error == EINTR)
		return error;
	if (channel_name_of(call->fd, &name) && !memcmp(&name, &call->channel_name, sizeof(name)))
		return 0;
	/* Another thread has closed the channel, as rping's does. In the kernel this call would sleep on. */
	pause();
	return EINTR;
}

static int run(struct ucma_call *call)
{
	const struct ucma_abi_cmd_hdr *header = &call->in.header;
	const struct command *command = &commands[header->cmd % UCMA_COMMANDS];
	uint64_t response;
	int error;

	if (header->cmd >= UCMA_COMMANDS)
		return refuse(EINVAL, "the connection manager has no command %u", header->cmd);
	if (header->cmd == UCMA_RESOLVE_IB_SERVICE)
		return refuse(EOPNOTSUPP,
			      "rdma_resolve_addrinfo: RoCE has no subnet administrator for RAI_SA");
	if (!command->handler)
		return refuse(ENOSYS, "the connection manager does not serve command %u", header->cmd);
	if (header->out < command->least_response_bytes)
		return refuse(ENOSPC, "%u bytes are too few for the response to command %u", header->out,
			      header->cmd);
	do {
		call->must_wait = false;
		error = run_locked(command, call);
	} while (call->must_wait && !(error = await_event(call)));
	if (!error && command->response_at) {
		memcpy(&response, (const char *)&call->in + command->response_at, sizeof(response));
		memcpy(as_pointer(response), &call->out, MIN(header->out, sizeof(call->out)));
	}
	return error;
}

/* Looking at the bytes spares nearly every other write a system call. */
static bool looks_like_command(const void *bytes, size_t length)
{
	enum { MOST_BYTES = 512, LOWEST_ADDRESS = 4096 };
	struct ucma_abi_cmd_hdr header;

	if (length < sizeof(header) || length > MOST_BYTES || (uintptr_t)bytes < LOWEST_ADDRESS)
		return false;
	memcpy(&header, bytes, sizeof(header));
	return sizeof(header) + header.in == length;
}

/* Apart, so that other writes need none of its stack. */
__attribute__((noinline)) static bool write_if_channel(int fd, const void *bytes, size_t length,
						       ssize_t *result)
{
	struct ucma_call call;
	int saved_errno = errno;

	memset(&call, 0, sizeof(call));
	if (!channel_name_of(fd, &call.channel_name))
		return false;
	call.fd = fd;
	memcpy(&call.in, bytes, MIN(length, sizeof(call.in)));

	int error = run(&call);

	errno = saved_errno;
	*result = as_libc_result(error, (int)length);
	return true;
}

bool ucma_write(int fd, const void *bytes, size_t length, ssize_t *result)
{
	return unlikely(session_has_opened_channel()) && looks_like_command(bytes, length) &&
	       write_if_channel(fd, bytes, length, result);
}
