/* What destroying an object has to do about its events. */
#pragma once

#include "provider/queues.h"

enum event_subject { ABOUT_DEVICE, ABOUT_QP, ABOUT_XRC_QP, ABOUT_CQ, ABOUT_SRQ };

enum event_subject subject_of(unsigned type);

/* Takes back the object's asynchronous events that the program has not seen. Needs the context's mutex,
 * under which the caller also takes the object out of its map. */
void async_events_withdraw(struct context *context, enum event_subject subject, uint32_t index);

/* The same for a CQ's completion events. Needs its channel's lock. */
void completion_events_withdraw(struct cq *cq);

/* Waits until the program has acknowledged `given` events. Some acknowledge more than they got. */
void await_acknowledgements(pthread_mutex_t *mutex, pthread_cond_t *cond, const uint32_t *acknowledged,
			    uint32_t given, const char *verb);

void acknowledge(pthread_mutex_t *mutex, pthread_cond_t *cond, uint32_t *acknowledged, uint32_t count);
