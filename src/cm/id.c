#include "cm/id.h"

#include "base/explain.h"
#include "base/table.h"
#include "cm/address.h"
#include "cm/batch.h"
#include "cm/commands.h"
#include "cm/session.h"
#include "fabric/gids.h"
#include "wire/wire.h"

#include <errno.h>
#include <stdlib.h>

struct id *id_find(uint32_t handle)
{
	return table_find(session_ids(), handle);
}

static uint32_t free_handle(void)
{
	static uint32_t last;

	do
		last = last % (CM_PASSIVE_HANDLE - 1) + 1;
	while (id_find(last));
	return last;
}

struct id *id_new(uint32_t handle, uint32_t channel)
{
	struct id *id = malloc(sizeof(*id));

	if (id)
		*id = (struct id){.handle = handle ? handle : free_handle(), .channel = channel};
	if (id && table_add(session_ids(), &id->handle))
		return id;
	free(id);
	explain("no memory for another rdma_cm_id");
	return NULL;
}

void id_free(struct id *id)
{
	if (id->member)
		LIST_REMOVE(id, group_link);
	table_remove(session_ids(), id->handle);
	free(id);
}

struct cm_command id_command(struct id *id, enum cm_operation operation)
{
	struct cm_command command;

	id->known_to_daemon = true;
	memset(&command, 0, sizeof(command));
	command.operation = operation;
	command.channel = id->channel;
	command.id = id->handle;
	command.events_read = id->events_read;
	return command;
}

int id_post(struct id *id, uint32_t type, int status)
{
	struct cm_command command = id_command(id, CM_POST);

	command.event.origin = CM_FROM_RESOLUTION;
	command.event.type = type;
	command.event.status = status;
	return session_tell(&command);
}

int id_wrong_state(const struct id *id, const char *call, const char *need)
{
	static const char *const states[] = {
		[ID_IDLE] = "is new",
		[ID_BOUND] = "is bound",
		[ID_LISTENING] = "is listening",
		[ID_ADDRESS_RESOLVED] = "has resolved its address",
		[ID_ROUTE_RESOLVED] = "has resolved its route",
		[ID_REQUEST_SENT] = "is connecting",
		[ID_REQUEST_RECEIVED] = "has a request to answer",
		[ID_REPLY_SENT] = "has accepted its request",
		[ID_REPLY_RECEIVED] = "has a response to answer",
		[ID_CONNECTED] = "is connected",
		[ID_FINISHED] = "has finished its connection or request",
		[ID_GROUP] = "is a multicast membership",
		[ID_BELL] = "is Verbena's own",
	};

	return refuse(EINVAL, "%s: the id %s, but must %s", call, states[id->state], need);
}

int id_gid_index(const struct id *id)
{
	union ibv_gid gid = address_gid(&id->binding.address);

	return gid_index_of(&gid);
}

struct cm_path id_default_path(const struct id *id)
{
	enum { LINUX_ACK_TIMEOUT = 17, LINUX_HOP_LIMIT = 64, FLOW_LABEL_BITS = 20 };

	return (struct cm_path){
		.flow_label = low_bits(id->binding.address.port * 31 + id->peer.port, FLOW_LABEL_BITS),
		.mtu = wire_active_mtu(),
		.rate = IBV_RATE_100_GBPS,
		.traffic_class = id->traffic_class,
		.hop_limit = LINUX_HOP_LIMIT,
		.ack_timeout = id->ack_timeout_chosen ? id->ack_timeout : LINUX_ACK_TIMEOUT,
	};
}

int id_destroy(struct id *id, int fd)
{
	batch_withdraw(id, fd, false);

	bool known = id->known_to_daemon;
	struct cm_command command = id_command(id, CM_DESTROY);

	/* Waiting means that its port is free on return, and that no event of it can follow. */
	int error = known ? session_do(&command, fd) : 0;

	id_free(id);
	return error == EIO ? 0 : error; /* without a daemon there is nothing left to destroy */
}

int ucma_create_id(struct ucma_call *call)
{
	const struct ucma_abi_create_id *in = &call->in.create_id;
	uint8_t qp_type = in->ps == RDMA_PS_TCP  ? IBV_QPT_RC
			  : in->ps == RDMA_PS_IB ? in->qp_type
						 : IBV_QPT_UD;

	if (port_space_index(in->ps) < 0)
		return refuse(EINVAL, "rdma_create_id: %#x is no port space", in->ps);

	struct id *id = id_new(0, call->channel);

	if (!id)
		return ENOMEM;
	id->uid = in->uid;
	id->space = in->ps;
	id->binding.qp_type = qp_type;
	call->out.create_id.id = id->handle;
	return 0;
}

int ucma_destroy_id(struct ucma_call *call)
{
	struct id *id = call->id;

	for (struct id *group = LIST_FIRST(&id->groups), *next; group; group = next) {
		next = LIST_NEXT(group, group_link);
		id_destroy(group, call->fd);
	}
	call->out.destroy_id.events_reported = id->events_reported;
	return id_destroy(id, call->fd);
}

static int migrate(struct id *id, int old_fd, uint32_t channel)
{
	batch_withdraw(id, old_fd, true);

	struct cm_command command = id_command(id, CM_MIGRATE);

	command.channel = channel;

	int error = session_do(&command, old_fd);

	if (!error)
		id->channel = channel;
	return error;
}

/* Unlike other commands, this is written to a channel that is not yet the id's. */
int ucma_migrate_id(struct ucma_call *call)
{
	const struct ucma_abi_migrate_id *in = &call->in.migrate_id;
	struct id *id, *group;
	uint32_t old_channel;
	struct channel_name name;

	if (!channel_name_of((int)in->fd, &name))
		return refuse(EINVAL, "rdma_migrate_id: descriptor %u is no event channel", in->fd);

	int error = session_channel(&name, &old_channel);

	if (!error)
		error = ucma_find_id(in->id, old_channel, &id);
	if (error)
		return error;
	LIST_FOREACH(group, &id->groups, group_link)
		migrate(group, (int)in->fd, call->channel);
	call->out.migrate_id.events_reported = id->events_reported;
	return migrate(id, (int)in->fd, call->channel);
}
