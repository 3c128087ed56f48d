/* Reading a receive WQE. */
#pragma once

#include "device/keys.h"
#include "device/mtr.h"

/* The start of a receive WQE's SGE list, cut to the length of a message. */
struct receive_segments {
	unsigned count;
	uint64_t length; /* short if the whole list is */
	struct data_segment list[MAX_SGES];
};

/* Its program can still write to the WQE, so each field is read once. */
static HOT_INLINE struct data_segment read_segment(const struct data_segment *segment)
{
	return (struct data_segment){__atomic_load_n(&segment->length, __ATOMIC_RELAXED),
				     __atomic_load_n(&segment->lkey, __ATOMIC_RELAXED),
				     __atomic_load_n(&segment->address, __ATOMIC_RELAXED)};
}

static HOT_INLINE void receive_wqe_read(struct function *function, const struct ring *ring,
					mtr_cursor *cursor, uint32_t n, uint64_t wanted,
					struct receive_segments *segments)
{
	const struct data_segment *wqe = mtr_entry(function, ring, cursor, n);
	unsigned slots = MIN(bit(ring->stride_shift - SEGMENT_SHIFT), MAX_SGES);
	unsigned count = 0;
	uint64_t length = 0;

	while (length < wanted && count < slots) {
		struct data_segment segment = read_segment(&wqe[count]);

		if (!segment.length)
			break;
		segment.length = (uint32_t)MIN(segment.length, wanted - length);
		length += segment.length;
		segments->list[count++] = segment;
	}
	segments->count = count;
	segments->length = length;
}

static inline struct key_use receive_key_use(uint32_t pd)
{
	return (struct key_use){.side = SIDE_REMOTE, .pd = pd, .rights = AS_LKEY | IBV_ACCESS_LOCAL_WRITE};
}
