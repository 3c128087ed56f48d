/* --check's rules about buffers. A request is in flight from its post until the program has polled its
 * completion, or that of a later request of its send queue: whatever the device has done meanwhile, a card
 * might not have. All of these take checks_lock() themselves. */
#pragma once

#include "tools/posted.h"
#include "tools/watched.h"

void flights_open(struct watched_queue *queue);
void flights_add(struct watched_queue *queue, struct function *function, const struct posted *request);

/* The program is about to be given the completion of this WQE. `qp` is the one that it belongs to, if any. */
void flights_complete(struct watched_queue *queue, struct watched_qp *qp, uint32_t wqe, bool succeeded);

void flights_note_deregistration(const struct ibv_mr *mr);

/* Looks for unmapped buffers in one queue, or in all. */
void flights_inspect(struct watched_queue *queue);
void flights_inspect_all(void);

/* Forgets the queue's requests; closing also forgets the queue. */
void flights_drop(struct watched_queue *queue);
void flights_close(struct watched_queue *queue);
void flights_close_all(const struct ibv_context *context);

/* In a forked child, whose copies of its parent's buffers are not in flight. */
void flights_drop_all(void);
