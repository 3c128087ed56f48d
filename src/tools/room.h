/* --check's rules about the sizes of queues. They go by the sizes that the program asked for. */
#pragma once

#include "tools/watched.h"

/* For a queue that becomes ready: whether it can overfill its CQ by itself. */
void room_check_alone(const struct watched_queue *queue);

/* For a send queue whose QP is about to stop. */
void room_check_at_end(struct watched_queue *queue);

/* After a request has been added to the queue. Needs checks_lock(). */
void room_note_request(struct watched_queue *queue, bool signalled, const void *site);

/* After the queue has been emptied for good, or by a reset. Needs checks_lock(). */
void room_give_back(struct watched_queue *queue);

/* After a request has left it. Needs checks_lock(). */
void room_note_retirement(struct watched_queue *queue, bool signalled);
