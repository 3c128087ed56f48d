#include "daemon/cm_channels.h"

#include "base/table.h"
#include "fabric/message.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

void channel_init(struct channel *channel)
{
	TAILQ_INIT(&channel->queued);
}

void source_attach(struct event_source *source, struct channel *channel)
{
	TAILQ_INIT(&source->queued);
	source->channel = channel;
	LIST_INSERT_HEAD(&channel->sources, source, link);
}

static void drop(struct queued_event *queued)
{
	struct event_source *source = queued->source;

	TAILQ_REMOVE(&source->channel->queued, queued, in_channel);
	TAILQ_REMOVE(&source->queued, queued, in_source);
	source->queued_count--;
	free(queued);
}

void source_detach(struct event_source *source)
{
	for (struct queued_event *queued = TAILQ_FIRST(&source->queued), *next; queued; queued = next) {
		next = TAILQ_NEXT(queued, in_source);
		drop(queued);
	}
	LIST_REMOVE(source, link);
}

void source_move(struct event_source *source, struct channel *channel)
{
	struct queued_event *queued;

	TAILQ_FOREACH(queued, &source->queued, in_source) {
		TAILQ_REMOVE(&source->channel->queued, queued, in_channel);
		TAILQ_INSERT_TAIL(&channel->queued, queued, in_channel);
	}
	LIST_REMOVE(source, link);
	LIST_INSERT_HEAD(&channel->sources, source, link);
	source->channel = channel;
}

void channel_send(struct channel *channel)
{
	struct queued_event *queued = TAILQ_FIRST(&channel->queued), *next;

	for (; queued && channel->sent_in_window < CM_WINDOW; queued = next) {
		queued->event.ends_window = channel->sent_in_window == CM_WINDOW - 1;
		if (packet_send(channel->socket.fd, &queued->event, sizeof(queued->event), -1, MSG_DONTWAIT))
			return;
		channel->sent_in_window++;
		queued->source->sent++;
		next = TAILQ_NEXT(queued, in_channel);
		drop(queued);
	}
}

void channel_next_window(struct channel *channel)
{
	channel->sent_in_window = 0;
	channel_send(channel);
}

static struct queued_event *queued_new(struct event_source *source, const struct cm_event *event)
{
	struct queued_event *queued = malloc(sizeof(*queued));

	if (queued) {
		queued->event = *event;
		queued->event.id = source->handle;
		queued->source = source;
		source->queued_count++;
	}
	return queued;
}

int source_post(struct event_source *source, const struct cm_event *event)
{
	struct queued_event *queued = queued_new(source, event);

	if (!queued)
		return ENOMEM;
	TAILQ_INSERT_TAIL(&source->channel->queued, queued, in_channel);
	TAILQ_INSERT_TAIL(&source->queued, queued, in_source);
	channel_send(source->channel);
	return 0;
}

void source_recall(struct event_source *source, int programs_fd, const struct key_table *sources)
{
	struct channel *channel = source->channel;
	static struct cm_event unread[CM_WINDOW];
	unsigned count = 0;
	int no_fd;

	if (source->sent == source->read || programs_fd < 0)
		return;
	while (count < CM_WINDOW &&
	       !packet_receive(programs_fd, &unread[count], sizeof(unread[0]), &no_fd, MSG_DONTWAIT))
		count++;
	channel->sent_in_window = 0;
	while (count--) {
		struct event_source *owner = table_find(sources, unread[count].id);
		struct queued_event *queued =
			owner && owner->channel == channel ? queued_new(owner, &unread[count]) : NULL;

		if (queued) {
			owner->sent--;
			TAILQ_INSERT_HEAD(&channel->queued, queued, in_channel);
			TAILQ_INSERT_HEAD(&owner->queued, queued, in_source);
		}
	}
}
