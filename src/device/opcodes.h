/* What each opcode of a send WQE is. */
#pragma once

#include "device/keys.h"

enum opcode_trait {
	TAKES_RECEIVE = 1 << 0,
	HAS_IMMEDIATE = 1 << 1,
	SENDS_DATA = 1 << 2,   /* its SGEs are read, and may be inline */
	FETCHES_DATA = 1 << 3, /* its SGEs are written */
	IS_LOCAL = 1 << 4,     /* nothing goes to a responder */
	IS_ATOMIC = 1 << 5,
};

#define QP_TYPE_BIT(type) (1U << (type))
#define RELIABLE_TYPES \
	(QP_TYPE_BIT(IBV_QPT_RC) | QP_TYPE_BIT(IBV_QPT_XRC_SEND) | QP_TYPE_BIT(IBV_QPT_XRC_RECV))

struct opcode_info {
	const char *name; /* NULL where there is no such opcode */
	uint16_t qp_types;
	uint16_t remote_right; /* that the responder's QP and key must grant */
	uint8_t traits;
	uint8_t completion; /* enum ibv_wc_opcode */
};

extern const struct opcode_info opcode_table[OPCODES];

static inline bool is_reliable(unsigned qp_type)
{
	return RELIABLE_TYPES & bit(qp_type);
}

/* NULL if QPs of the type do not have the opcode. */
static inline const struct opcode_info *opcode_for(unsigned qp_type, unsigned opcode)
{
	return opcode < OPCODES && opcode_table[opcode].qp_types & bit(qp_type) ? &opcode_table[opcode]
										: NULL;
}

const char *qp_type_name(unsigned type);
const char *qp_state_name(unsigned state);
