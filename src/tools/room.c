#include "tools/room.h"

#include "tools/findings.h"

#include <inttypes.h>

void room_check_alone(const struct watched_queue *queue)
{
	const struct watched_cq *cq = queue->cq;
	const struct watched_queue *source = queue->srq ? queue->srq : queue;

	checks_lock();
	if (cq && source->asked > cq->asked)
		REPORT(FINDING_SMALL_CQ, cq->site,
		       "CQ %u is smaller than its queues can fill: it has %u entries, and %s takes %u %s; "
		       "the CQ was created in %s",
		       cq->handle, cq->asked, source->name.text, source->asked,
		       queue->is_send_queue ? "sends" : "receives", SITE(cq->site));
	checks_unlock();
}

/* A queue counts from its first request on, as programs leave many unused. It counts in full, unless it
 * signals selectively: then the program rations its completions, and is held to those that it asks for. */
static void update_share(struct watched_queue *queue)
{
	uint32_t share = queue->is_selective ? queue->signalled : MAX(queue->asked, queue->signalled);

	if (queue->cq)
		queue->cq->demand += (uint64_t)share - queue->share;
	queue->share = share;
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
	const struct watched_cq *cq = queue->cq;

	queue->signalled += signalled;
	queue->is_selective |= !signalled;
	queue->unsignalled_run = signalled ? 0 : queue->unsignalled_run + 1;
	update_share(queue);
	if (!signalled)
		check_drain(queue, site);
	if (cq && cq->demand > cq->asked)
		REPORT(FINDING_SMALL_CQ, cq->site,
		       "CQ %u is smaller than its queues can fill: it has %u entries, and those in use can "
		       "make %" PRIu64 " completions; the CQ was created in %s, and %s was posted to in %s",
		       cq->handle, cq->asked, cq->demand, SITE(cq->site), queue->name.text, SITE(site));
}

void room_note_retirement(struct watched_queue *queue, bool signalled)
{
	queue->signalled -= signalled;
	update_share(queue);
}

void room_give_back(struct watched_queue *queue)
{
	if (queue->cq)
		queue->cq->demand -= queue->share;
	queue->share = 0;
	queue->unsignalled_run = 0;
}
