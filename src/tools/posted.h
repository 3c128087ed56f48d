/* A request as the tools see it, whichever interface posted it. */
#pragma once

#include "device/opcodes.h"

struct posted {
	const struct opcode_info *info; /* NULL for a receive */
	uint64_t wr_id;
	uint32_t wqe;
	bool signalled;
	bool fenced;
	uint32_t scratch_bytes; /* of a receive: those at its start that may take a datagram's GRH */
	unsigned count;
	struct data_segment segments[MAX_SGES];
};
