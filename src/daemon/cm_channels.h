/* Event channels. The daemon keeps each one's queue, and its socket holds the oldest few. */
#pragma once

#include "abi/cm.h"
#include "base/table.h"
#include "daemon/loop.h"

TAILQ_HEAD(event_queue, queued_event);

struct queued_event {
	struct cm_event event;
	struct event_source *source;
	TAILQ_ENTRY(queued_event) in_channel, in_source;
};

/* An id's share of a channel. */
struct event_source {
	uint32_t handle;
	struct channel *channel;
	LIST_ENTRY(event_source) link;
	struct event_queue queued;
	uint32_t queued_count;
	uint32_t sent, read; /* the program says how many it has read; the others are in the socket */
};

struct channel {
	uint32_t number;
	struct watch socket;
	struct cm_session *session;
	bool networked; /* its program has --netdev */
	LIST_HEAD(, event_source) sources;
	struct event_queue queued;
	uint32_t sent_in_window;
};

void channel_init(struct channel *channel);

void source_attach(struct event_source *source, struct channel *channel);
/* Drops its queued events. */
void source_detach(struct event_source *source);
/* Takes its queued events along. */
void source_move(struct event_source *source, struct channel *channel);

/* Queues an event, and sends what fits. */
int source_post(struct event_source *source, const struct cm_event *event);

/* Makes sure that all its unread events are in the queue, by emptying the socket through the program's end
 * of it. `sources` is the table of the channel's session. Call channel_send() afterwards. */
void source_recall(struct event_source *source, int programs_fd, const struct key_table *sources);

void channel_send(struct channel *channel);
/* The program has read all that was sent. */
void channel_next_window(struct channel *channel);
