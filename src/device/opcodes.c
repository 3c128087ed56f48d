#include "device/opcodes.h"

#define CONNECTED_TYPES (RELIABLE_TYPES | QP_TYPE_BIT(IBV_QPT_UC))
#define ALL_TYPES (CONNECTED_TYPES | QP_TYPE_BIT(IBV_QPT_UD))

/* Older headers lack these values of enum ibv_wc_opcode. */
enum { WC_FLUSH = 8, WC_ATOMIC_WRITE = 9 };

const struct opcode_info opcode_table[OPCODES] = {
	[OP_WRITE] = {"write", CONNECTED_TYPES, IBV_ACCESS_REMOTE_WRITE, SENDS_DATA, IBV_WC_RDMA_WRITE},
	[OP_WRITE_IMM] = {"write with immediate", CONNECTED_TYPES, IBV_ACCESS_REMOTE_WRITE,
			  SENDS_DATA | TAKES_RECEIVE | HAS_IMMEDIATE, IBV_WC_RDMA_WRITE},
	[OP_SEND] = {"send", ALL_TYPES, 0, SENDS_DATA | TAKES_RECEIVE, IBV_WC_SEND},
	[OP_SEND_IMM] = {"send with immediate", ALL_TYPES, 0, SENDS_DATA | TAKES_RECEIVE | HAS_IMMEDIATE,
			 IBV_WC_SEND},
	[OP_SEND_INV] = {"send with invalidate", RELIABLE_TYPES, 0, SENDS_DATA | TAKES_RECEIVE, IBV_WC_SEND},
	[OP_READ] = {"read", RELIABLE_TYPES, IBV_ACCESS_REMOTE_READ, FETCHES_DATA, IBV_WC_RDMA_READ},
	[OP_COMPARE_SWAP] = {"compare-and-swap", RELIABLE_TYPES, IBV_ACCESS_REMOTE_ATOMIC,
			     FETCHES_DATA | IS_ATOMIC, IBV_WC_COMP_SWAP},
	[OP_FETCH_ADD] = {"fetch-and-add", RELIABLE_TYPES, IBV_ACCESS_REMOTE_ATOMIC, FETCHES_DATA | IS_ATOMIC,
			  IBV_WC_FETCH_ADD},
	[OP_LOCAL_INV] = {"local invalidate", CONNECTED_TYPES, 0, IS_LOCAL, IBV_WC_LOCAL_INV},
	[OP_BIND] = {"window bind", CONNECTED_TYPES, 0, IS_LOCAL, IBV_WC_BIND_MW},
	[OP_FLUSH] = {"flush", RELIABLE_TYPES, 0, 0, WC_FLUSH},
	[OP_ATOMIC_WRITE] = {"atomic write", RELIABLE_TYPES, IBV_ACCESS_REMOTE_WRITE, SENDS_DATA,
			     WC_ATOMIC_WRITE},
};

const char *qp_type_name(unsigned type)
{
	static const char *const names[] = {[IBV_QPT_RC] = "RC",
					    [IBV_QPT_UC] = "UC",
					    [IBV_QPT_UD] = "UD",
					    [IBV_QPT_XRC_SEND] = "XRC_SEND",
					    [IBV_QPT_XRC_RECV] = "XRC_RECV"};

	return type < ARRAY_SIZE(names) && names[type] ? names[type] : "unknown";
}

const char *qp_state_name(unsigned state)
{
	static const char *const names[] = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};

	return state < ARRAY_SIZE(names) ? names[state] : "an unknown state";
}
