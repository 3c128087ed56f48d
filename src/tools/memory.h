/* The program's buffers, which --check looks at without trusting that they are still there. */
#pragma once

#include "fabric/view.h"

/* An SGE as a range of this process's addresses. */
struct piece {
	uint64_t start, end;
	uint32_t lkey;
	bool claimed;          /* it is in the set of posted receives */
	struct flight *flight; /* that it belongs to */
};

/* False for an SGE that is empty, that its key does not cover, or that is not in this process's memory. */
bool piece_from_segment(struct function *function, struct data_segment segment, struct piece *piece);

static inline bool pieces_overlap(const struct piece *a, const struct piece *b)
{
	return a->start < b->end && b->start < a->end;
}

bool piece_is_mapped(const struct piece *piece);

/* Mixes the bytes into `*hash`. False if they cannot be read. Needs checks_lock(). */
bool piece_hash(const struct piece *piece, uint64_t *hash);
