/* The commands that librdmacm writes to a channel. Each handler runs under the session's lock, gives the
 * kernel's error numbers, and explains them. */
#pragma once

#include "cm/id.h"
#include "cm/session.h"

#include <rdma/rdma_cma.h>
#include <rdma/rdma_cma_abi.h>

/* What rdma-core added after version 44. */
enum { UCMA_RESOLVE_IB_SERVICE = UCMA_CMD_JOIN_MCAST + 1, UCMA_WRITE_EVENT, UCMA_COMMANDS };

struct ucma_write_event {
	struct ucma_abi_cmd_hdr header;
	uint32_t id, reserved, event, status;
	uint64_t argument;
};

struct ucma_call {
	int fd;
	struct channel_name channel_name;
	uint32_t channel;
	struct id *id;  /* if the command names one */
	bool must_wait; /* set by a handler: run it again once the channel is readable */
	union {
		struct ucma_abi_cmd_hdr header;
		struct ucma_abi_create_id create_id;
		struct ucma_abi_destroy_id destroy_id;
		struct ucma_abi_migrate_id migrate_id;
		struct ucma_abi_bind_ip bind_ip;
		struct ucma_abi_bind bind;
		struct ucma_abi_listen listen;
		struct ucma_abi_set_option set_option;
		struct ucma_abi_resolve_ip resolve_ip;
		struct ucma_abi_resolve_addr resolve_addr;
		struct ucma_abi_resolve_route resolve_route;
		struct ucma_abi_query query;
		struct ucma_abi_init_qp_attr init_qp_attr;
		struct ucma_abi_connect connect;
		struct ucma_abi_accept accept;
		struct ucma_abi_reject reject;
		struct ucma_abi_disconnect disconnect;
		struct ucma_abi_notify notify;
		struct ucma_abi_join_ip_mcast join_ip_mcast;
		struct ucma_abi_join_mcast join_mcast;
		struct ucma_abi_get_event get_event;
		struct ucma_write_event write_event;
	} in;
	/* Starts as zeros. As much of it as the program has room for is the response. */
	union {
		struct ucma_abi_create_id_resp create_id;
		struct ucma_abi_destroy_id_resp destroy_id;
		struct ucma_abi_migrate_resp migrate_id;
		struct ucma_abi_query_route_resp route;
		struct ucma_abi_query_addr_resp addresses;
		struct {
			uint32_t count, reserved;
			struct ibv_path_data first;
		} paths;
		struct ib_uverbs_qp_attr qp_attr;
		struct ucma_abi_event_resp event;
	} out;
};

int ucma_find_id(uint32_t handle, uint32_t channel, struct id **id);

typedef int ucma_handler(struct ucma_call *call);

/* id.c */
ucma_handler ucma_create_id, ucma_destroy_id, ucma_migrate_id;

/* bind.c */
ucma_handler ucma_bind_ip, ucma_bind, ucma_listen;
int id_bind(struct id *id, const struct cm_address *address, const char *call);
/* Tells the daemon of a change to the binding, other than to its port. */
int id_update_binding(struct id *id);

/* options.c */
ucma_handler ucma_set_option;

/* resolve.c */
ucma_handler ucma_resolve_ip, ucma_resolve_addr, ucma_resolve_route, ucma_join_ip_mcast, ucma_join_mcast;
int id_take_path(struct id *id, struct cm_path path, const char *call);

/* connect.c */
ucma_handler ucma_connect, ucma_accept, ucma_reject, ucma_disconnect, ucma_notify;

/* query.c */
ucma_handler ucma_query_route, ucma_query, ucma_init_qp_attr;
struct ib_uverbs_ah_attr id_ah_attr(const struct id *id);

/* events.c */
ucma_handler ucma_get_event, ucma_write_event;
