/* A request as the tools see it, whichever interface posted it. */
#pragma once

#include "device/opcodes.h"

#include <inttypes.h>
#include <stdio.h>

struct wr_id_text {
	char text[24];
};

/* Programs use small numbers, and pointers. */
static inline struct wr_id_text wr_id_text(uint64_t wr_id)
{
	struct wr_id_text out;

	snprintf(out.text, sizeof(out.text), wr_id <= UINT32_MAX ? "%" PRIu64 : "%#" PRIx64, wr_id);
	return out;
}

#define WR_ID(wr_id) (wr_id_text(wr_id).text)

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
