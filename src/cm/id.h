/* An rdma_cm_id, as its process knows it. That is enough to check and answer most commands without the
 * daemon. Its state follows the commands that the program has made, and the events that it has read. */
#pragma once

#include "abi/cm.h"

#include <sys/queue.h>

enum id_state {
	ID_IDLE,
	ID_BOUND,
	ID_LISTENING,
	ID_ADDRESS_RESOLVED,
	ID_ROUTE_RESOLVED,
	ID_REQUEST_SENT,
	ID_REQUEST_RECEIVED,
	ID_REPLY_SENT,
	ID_REPLY_RECEIVED,
	ID_CONNECTED,
	ID_FINISHED,
	ID_GROUP, /* a multicast membership: it has a handle and events too */
	ID_BELL,  /* see batch.h */
};

struct id {
	uint32_t handle; /* first, as the key of the session's table */
	uint32_t channel;
	uint64_t uid; /* librdmacm's name for it */
	enum id_state state;
	uint32_t events_read;
	uint32_t events_reported; /* the same, and those of its memberships */
	uint16_t space;
	bool known_to_daemon;
	bool has_path;
	bool disconnection_put_off;
	bool family_only_chosen;
	bool ack_timeout_chosen;
	uint8_t ack_timeout, traffic_class;
	struct cm_binding binding;
	struct cm_address peer; /* or a membership's group */
	struct cm_path path;
	/* As the QP needs them: the read depths and retry counts are this end's. */
	struct cm_terms terms;
	uint32_t peer_qpn, peer_psn;
	struct id *member; /* of a membership */
	LIST_HEAD(, id) groups;
	LIST_ENTRY(id) group_link;
	struct {
		bool waiting;
		uint32_t type;
		int32_t status;
		TAILQ_ENTRY(id) link;
	} batched; /* its event in a batch */
};

/* A handle of 0 asks for a free one. NULL, with an explanation, if memory is short. */
struct id *id_new(uint32_t handle, uint32_t channel);
void id_free(struct id *id);
struct id *id_find(uint32_t handle);

/* Withdraws its unread events from the channel on `fd`, and frees it. */
int id_destroy(struct id *id, int fd);

/* A command about the id, which the daemon then knows of. */
struct cm_command id_command(struct id *id, enum cm_operation operation);

/* Has the daemon queue an event that the process itself has worked out. */
int id_post(struct id *id, uint32_t type, int status);

/* Fails with EINVAL, and says what the id's state is and what `call` needs. */
int id_wrong_state(const struct id *id, const char *call, const char *need);

/* The index of the GID that the id is bound to; -1 while it has no device. */
int id_gid_index(const struct id *id);

/* The path to `peer`, as the id's options make it. */
struct cm_path id_default_path(const struct id *id);
