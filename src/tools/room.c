#include "tools/room.h"

#include "tools/findings.h"

#include <inttypes.h>

static bool always_signals(const struct watched_queue *queue)
{
	return !queue->is_send_queue || queue->qp->signal_all;
}

void room_check_alone(const struct watched_queue *queue)
{
	const struct watched_cq *cq = queue->cq;
	const struct watched_queue *source = queue->srq ? queue->srq : queue;

	checks_lock();
	if (cq && always_signals(queue) && source->asked > cq->asked)
		REPORT(FINDING_SMALL_CQ, cq->site,
		       "CQ %u is smaller than its queues can fill: it has %u entries, and %s takes %u %s; "
		       "the CQ was created in %s",
		       cq->handle, cq->asked, source->name.text, source->asked,
		       queue->is_send_queue ? "sends" : "receives", SITE(cq->site));
	checks_unlock();
}

/* A queue counts from its first request on, as programs leave many unused. One that signals selectively
 * rations its completions, and is held to those that it asks for. Any other counts in full. Many of the
 * former signal their first request, so that alone proves nothing until the queue ends. */
static void update_share(struct watched_queue *queue, bool ends)
{
	bool in_full = !queue->is_selective &&
		       (queue->requests > 1 || (queue->requests && (ends || always_signals(queue))));
	uint32_t share = MAX(queue->signalled, in_full ? queue->asked : 0);

	if (queue->cq)
		queue->cq->demand += (uint64_t)share - queue->share;
	queue->share = share;
}

static void check_demand(const struct watched_queue *queue)
{
	const struct watched_cq *cq = queue->cq;

	if (cq && cq->demand > cq->asked)
		REPORT(FINDING_SMALL_CQ, cq->site,
		       "CQ %u is smaller than its queues can fill: it has %u entries, and those in use can "
		       "make %" PRIu64 " completions; the CQ was created in %s, and %s was posted to in %s",
		       cq->handle, cq->asked, cq->demand, SITE(cq->site), queue->name.text,
		       SITE(queue->last_site));
}

static void check_drain(const struct watched_queue *queue, const void *site)
{
	if (queue->unsignalled_run == MAX(queue->asked, 1) && load_relaxed(&queue->qp->state) != IBV_QPS_ERR)
		REPORT(FINDING_UNSIGNALLED, site,
		       "the send queue of %s can never drain: unsignalled requests fill its max_send_wr of "
		       "%u, and only the completion of a later signalled one would free them; posted in %s",
		       queue->name.text, queue->asked, SITE(site));
}

void room_note_request(struct watched_queue *queue, bool signalled, const void *site)
{
	queue->requests++;
	queue->last_site = site;
	queue->signalled += signalled;
	queue->is_selective |= !signalled;
	queue->unsignalled_run = signalled ? 0 : queue->unsignalled_run + 1;
	update_share(queue, false);
	if (!signalled)
		check_drain(queue, site);
	check_demand(queue);
}

void room_note_retirement(struct watched_queue *queue, bool signalled)
{
	queue->signalled -= signalled;
	update_share(queue, false);
}

void room_check_at_end(struct watched_queue *queue)
{
	checks_lock();
	if (queue->requests == 1) {
		update_share(queue, true);
		check_demand(queue);
	}
	checks_unlock();
}

void room_give_back(struct watched_queue *queue)
{
	queue->requests = queue->unsignalled_run = 0;
	update_share(queue, false);
}
