/*
 * Events that the process works out for itself. Each must make its channel readable, which only the daemon
 * can do. A channel that gets many therefore gets them in batches: the events wait in the process, and one
 * event of a stand-in id, the bell, stays at the head of the socket until the last of them has been read. All
 * but batch_count_waiter() need the session's lock.
 */
#pragma once

#include "cm/id.h"

int batch_post(struct id *id, uint32_t type, int status);

/* session_read_event(), with each bell replaced by its batch. Sets `*id` to the event's, or to NULL. */
int batch_read_event(int fd, uint32_t channel, struct cm_event *event, struct id **id);

/* For an id that leaves the channel on `fd`: drops its waiting event, or has the daemon queue it. */
void batch_withdraw(struct id *id, int fd, bool keep_event);

/* A bell wakes one thread only, so batching ends for good once two have waited for events together. */
void batch_count_waiter(int change);
