/* Deferred scatter. A small message for private memory waits in its CQE, or in the CQ's data ring, and the
 * poll that returns the CQE copies it to the receive's buffers: no system call on either side. Whoever
 * would otherwise notice that it has not landed yet drains the CQ first. */
#pragma once

#include "device/cq.h"
#include "device/receive_wqe.h"
#include "device/transfer.h"

enum { DEFERRED_MAX_BYTES = STAGE_BYTES, DATA_RING_SHIFT = 19 };

/* How many bytes of a message its CQE or the data ring holds. */
static inline uint32_t stored_length(uint32_t head, uint32_t byte_count)
{
	return byte_count - (head & CQE_DATA_AFTER_GAP ? GRH_IPV4_GAP : 0);
}

static inline bool hull_overlaps(const struct hull *hull, uint64_t start, uint64_t end)
{
	return start < load_relaxed(&hull->end) && end > ~load_relaxed(&hull->not_start);
}

void scatter_hull_grow(struct function *function, struct cq_context *cq, uint64_t start, uint64_t end);

/* Notes that a message for these addresses is about to wait in the CQ. */
static inline void scatter_expect(struct function *function, struct cq_context *cq, uint64_t start,
				  uint64_t end)
{
	const struct hull *hull = &cq->scatter_hull;

	if (unlikely(start < ~load_relaxed(&hull->not_start) || end > load_relaxed(&hull->end)))
		scatter_hull_grow(function, cq, start, end);
}

/* A CQE whose message waits, and the queue that has its WQE. */
struct waiting_message {
	struct cqe *cqe;
	uint32_t head;
	uint32_t pd;
	const struct ring *wqes;
};

static HOT_INLINE char *waiting_bytes(struct function *function, const struct cq_context *cq,
				      const struct waiting_message *message, uint32_t length)
{
	if (message->head & CQE_DATA_IN_RING)
		return data_ring_at(function, cq, message->cqe->data_position, length);
	return (char *)message->cqe->payload;
}

/* For a poll, which holds the scatter lock in AGENT_MEMCPY: scatters CQE n's message if one copy does it. */
static HOT_INLINE bool scatter_at_once(struct agent *agent, struct function *function, struct cq_context *cq,
				       const struct waiting_message *message, struct ring_window *wqes,
				       uint64_t n)
{
	uint32_t byte_count = message->cqe->byte_count;
	uint32_t length = stored_length(message->head, byte_count);
	struct data_segment segment =
		read_segment(ring_entry(function, message->wqes, wqes, message->cqe->wqe));
	struct key_use use = receive_key_use(message->pd);
	uint64_t claim_bits = 0;
	struct extent to;

	if (unlikely(segment.length < byte_count || length > DEFERRED_MAX_BYTES))
		return false;
	segment.length = byte_count;
	if (unlikely(!segment_translate(agent, use, segment, &to, &claim_bits) || !to.bytes ||
		     to.length < byte_count))
		return false;
	if (length != byte_count)
		memset(to.bytes, 0, GRH_IPV4_GAP);
	copy_bytes(to.bytes + byte_count - length, waiting_bytes(function, cq, message, length), length);
	if (message->head & CQE_DATA_IN_RING)
		store_release(&cq_record(function, cq)->data_consumed,
			      data_ring_end(message->cqe->data_position, length));
	store_release(&cq->scattered, n + 1);
	return true;
}

enum drain_result { DRAINED, DRAIN_STALE, DRAIN_BUSY };

enum drain_result scatter_drain_overlapping(struct agent *agent, struct function *function, uint64_t start,
					    uint64_t end);

/* Before the agent touches a buffer of the function: drains the CQs that may have messages for it. */
static inline enum drain_result scatter_drain_before(struct agent *agent, struct function *function,
						     const struct buffer *buffer)
{
	if (likely(!hull_overlaps(&control_of(function)->scatter_hull, buffer->host_start, buffer->host_end)))
		return DRAINED;
	return scatter_drain_overlapping(agent, function, buffer->host_start, buffer->host_end);
}

/* The data ring is full: waits briefly for the program to poll, and drains the CQ if it does not. */
enum drain_result scatter_make_room(struct agent *agent, struct function *function, struct cq_context *cq);

/* For a thread outside the engine: these drain, however long it takes. */
void scatter_for_poll(struct function *function, struct cq_context *cq, uint64_t n);
void scatter_settle(struct function *function, struct cq_context *cq, uint64_t end);
void scatter_settle_range(struct function *function, uint64_t start, uint64_t length);
