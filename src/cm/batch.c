#include "cm/batch.h"

#include "base/order.h"
#include "cm/session.h"

#include <errno.h>
#include <sys/socket.h>

enum { POSTS_BEFORE_BATCHING = 64 };

static struct {
	uint32_t channel, posts; /* the latest run of posts to one channel */
	uint32_t bell;           /* a handle, since a forked child has none of its parent's ids */
	bool bell_at_head;
	TAILQ_HEAD(, id) waiting;
} batch;

static atomic_int waiters;
static atomic_bool crowded;

void batch_count_waiter(int change)
{
	if (atomic_fetch_add(&waiters, change) + change > 1)
		store_relaxed(&crowded, true);
}

static struct id *current_bell(void)
{
	struct id *bell = id_find(batch.bell);

	return bell && bell->state == ID_BELL ? bell : NULL;
}

/* NULL if the event should go through the daemon by itself. */
static struct id *bell_for(uint32_t channel)
{
	struct id *bell = current_bell();

	batch.posts = channel == batch.channel ? batch.posts + 1 : 1;
	batch.channel = channel;
	if (load_relaxed(&crowded))
		return NULL;
	if (bell && bell->channel == channel)
		return bell;
	if (batch.posts <= POSTS_BEFORE_BATCHING || (bell && !TAILQ_EMPTY(&batch.waiting)))
		return NULL;
	if (bell)
		id_free(bell); /* the daemon's record of it goes with its channel */
	bell = id_new(0, channel);
	if (bell) {
		bell->state = ID_BELL;
		batch.bell = bell->handle;
		TAILQ_INIT(&batch.waiting);
	}
	return bell;
}

int batch_post(struct id *id, uint32_t type, int status)
{
	struct id *bell = id->batched.waiting ? NULL : bell_for(id->channel);

	if (!bell)
		return id_post(id, type, status);
	if (TAILQ_EMPTY(&batch.waiting)) {
		int error = id_post(bell, type, 0);

		if (error)
			return error;
		batch.bell_at_head = false;
	}
	id->batched.waiting = true;
	id->batched.type = type;
	id->batched.status = status;
	TAILQ_INSERT_TAIL(&batch.waiting, id, batched.link);
	return 0;
}

/* True if that leaves the batch empty. */
static bool take(struct id *id)
{
	id->batched.waiting = false;
	TAILQ_REMOVE(&batch.waiting, id, batched.link);
	return TAILQ_EMPTY(&batch.waiting);
}

static int read_from_socket(int fd, uint32_t channel, struct cm_event *event, struct id **id)
{
	int error = session_read_event(fd, channel, event);

	*id = error ? NULL : id_find(event->id);
	if (*id)
		(*id)->events_read++;
	return error;
}

int batch_read_event(int fd, uint32_t channel, struct cm_event *event, struct id **id)
{
	struct id *bell = current_bell();

	*id = NULL;
	if (!bell || bell->channel != channel || TAILQ_EMPTY(&batch.waiting))
		return read_from_socket(fd, channel, event, id);
	if (!batch.bell_at_head) {
		uint32_t next = 0;

		if (recv(fd, &next, sizeof(next), MSG_PEEK | MSG_DONTWAIT) < 0 && errno == EAGAIN)
			return EAGAIN;
		if (next != bell->handle)
			return read_from_socket(fd, channel, event, id);
		batch.bell_at_head = true;
	}
	*id = TAILQ_FIRST(&batch.waiting);
	if (take(*id))
		read_from_socket(fd, channel, event, &bell);
	*event = (struct cm_event){
		.type = (*id)->batched.type, .status = (*id)->batched.status, .origin = CM_FROM_RESOLUTION};
	return 0;
}

void batch_withdraw(struct id *id, int fd, bool keep_event)
{
	struct id *bell = id->batched.waiting ? current_bell() : NULL;

	if (bell && take(id))
		id_destroy(bell, fd);
	if (bell && keep_event)
		id_post(id, id->batched.type, id->batched.status);
}
