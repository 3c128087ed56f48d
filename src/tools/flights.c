#include "tools/flights.h"

#include "base/units.h"
#include "tools/call.h"
#include "tools/findings.h"
#include "tools/memory.h"
#include "tools/room.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

struct flight {
	TAILQ_ENTRY(flight) link;
	struct watched_queue *queue;
	const struct opcode_info *info; /* NULL for a receive */
	const void *site;
	uint64_t wr_id;
	uint64_t hash;
	uint32_t wqe;
	bool signalled, fenced, hashed;
	bool answered; /* a message from the peer has been polled since it was posted */
	unsigned count;
	struct piece pieces[];
};

static LIST_HEAD(, watched_queue) queues;

/* The pieces of the posted receives, but for those that overlap another. */
static void *claims;

/* How many pieces use each key, or one that it shares an entry with: spares most searches. */
static uint32_t key_uses[1 << 16];

static uint32_t *uses_of(uint32_t lkey)
{
	return &key_uses[(lkey >> KEY_INDEX_SHIFT) % ARRAY_SIZE(key_uses)];
}

static bool has_trait(const struct flight *flight, enum opcode_trait trait)
{
	return flight->info && flight->info->traits & trait;
}

struct flight_text {
	char text[160];
};

static struct flight_text flight_text(const struct flight *flight)
{
	struct flight_text out;

	snprintf(out.text, sizeof(out.text), "the %s with wr_id %s on %s",
		 flight->info ? flight->info->name : "receive", WR_ID(flight->wr_id),
		 flight->queue->name.text);
	return out;
}

#define FLIGHT(flight) (flight_text(flight).text)
#define RANGE_FORMAT "[%#" PRIx64 ", +%s)"
#define RANGE(piece) (piece)->start, SIZE((piece)->end - (piece)->start)

static int by_range(const void *a, const void *b)
{
	return pieces_overlap(a, b)                                                  ? 0
	       : ((const struct piece *)a)->start < ((const struct piece *)b)->start ? -1
										     : 1;
}

static bool flights_overlap(const struct flight *a, const struct flight *b)
{
	for (unsigned i = 0; i < a->count; i++)
		for (unsigned j = 0; j < b->count; j++)
			if (pieces_overlap(&a->pieces[i], &b->pieces[j]))
				return true;
	return false;
}

static bool qp_is_working(const struct qp_context *qp)
{
	unsigned state = load_relaxed(&qp->state);

	return state != IBV_QPS_RESET && state != IBV_QPS_ERR;
}

/* Whether a card might still touch the queue's buffers. */
static bool is_working(const struct watched_queue *queue)
{
	const struct watched_queue *user;

	if (queue->qp)
		return qp_is_working(queue->qp);
	LIST_FOREACH(user, &queues, link)
		if (user->srq == queue && qp_is_working(user->qp))
			return true;
	return false;
}

static bool check_mapped(const struct flight *flight, const char *when)
{
	for (const struct piece *piece = flight->pieces; piece < flight->pieces + flight->count; piece++) {
		if (!piece_is_mapped(piece)) {
			REPORT(FINDING_UNMAPPED, flight->site,
			       "the buffer " RANGE_FORMAT
			       " in the MR with lkey %#x was unmapped %s %s was outstanding; posted in %s",
			       RANGE(piece), piece->lkey, when, FLIGHT(flight), SITE(flight->site));
			return false;
		}
	}
	return true;
}

static bool hash_of(const struct flight *flight, uint64_t *hash)
{
	*hash = 0;
	for (unsigned i = 0; i < flight->count; i++)
		if (!piece_hash(&flight->pieces[i], hash))
			return false;
	return true;
}

/* A program may have the answer land in the buffer of its question, or read back what it has written. */
static bool device_may_have_written(const struct flight *flight)
{
	for (unsigned i = 0; i < flight->count; i++)
		if (tfind(&flight->pieces[i], &claims, by_range))
			return true;
	for (const struct flight *later = flight; (later = TAILQ_NEXT(later, link));)
		if (has_trait(later, FETCHES_DATA) && flights_overlap(flight, later))
			return true;
	return false;
}

static void check_intact(const struct flight *flight)
{
	uint64_t hash;

	if (!flight->hashed || !hash_of(flight, &hash))
		check_mapped(flight, "while");
	else if (hash != flight->hash && !device_may_have_written(flight))
		REPORT(FINDING_CHANGED, flight->site,
		       "the buffer " RANGE_FORMAT " changed while %s was in flight: a card may read it until "
		       "the completion is polled; posted in %s",
		       RANGE(flight->pieces), FLIGHT(flight), SITE(flight->site));
}

/* Whether no earlier read or atomic of the queue has yet to fill the buffer that this request sends. */
static bool check_fences(const struct flight *flight)
{
	uint32_t fetches = flight->queue->fetches;
	bool fenced = flight->fenced;

	for (const struct flight *earlier = flight;
	     fetches && (earlier = TAILQ_PREV(earlier, flight_list, link)); fenced |= earlier->fenced) {
		if (!has_trait(earlier, FETCHES_DATA))
			continue;
		fetches--;
		if (!flights_overlap(flight, earlier))
			continue;
		if (!fenced)
			REPORT(FINDING_UNFENCED, flight->site,
			       "%s lacks IBV_SEND_FENCE, so it may send its buffer before %s has filled it; "
			       "posted in %s, after %s",
			       FLIGHT(flight), FLIGHT(earlier), SITE(flight->site), SITE(earlier->site));
		return false;
	}
	return true;
}

/* Benchmarks post one request many times over, for messages that they will not tell apart. */
static bool is_repeat(const struct piece *a, const struct piece *b)
{
	return a->start == b->start && a->end == b->end && a->flight != b->flight &&
	       a->flight->wr_id == b->flight->wr_id;
}

static void claim(struct piece *piece)
{
	struct piece **holder = tsearch(piece, &claims, by_range);
	const struct flight *flight = piece->flight;

	piece->claimed = holder && *holder == piece;
	if (holder && !piece->claimed && !is_repeat(piece, *holder) && is_working((*holder)->flight->queue))
		REPORT(FINDING_OVERLAP, flight->site,
		       "posted receives overlap: %s has " RANGE_FORMAT ", and %s has " RANGE_FORMAT
		       "; posted in %s, after %s",
		       FLIGHT(flight), RANGE(piece), FLIGHT((*holder)->flight), RANGE(*holder),
		       SITE(flight->site), SITE((*holder)->flight->site));
}

static void take_pieces(struct flight *flight, struct function *function, const struct posted *request)
{
	uint32_t scratch = request->scratch_bytes;

	for (unsigned i = 0; i < request->count; i++) {
		struct data_segment segment = request->segments[i];
		struct piece *piece = &flight->pieces[flight->count];
		uint32_t skipped = MIN(scratch, segment.length);

		scratch -= skipped;
		segment.address += skipped;
		segment.length -= skipped;
		if (piece_from_segment(function, segment, piece)) {
			piece->flight = flight;
			++*uses_of(piece->lkey);
			flight->count++;
		}
	}
}

static void release_pieces(struct flight *flight)
{
	for (const struct piece *piece = flight->pieces; piece < flight->pieces + flight->count; piece++) {
		--*uses_of(piece->lkey);
		if (piece->claimed)
			tdelete(piece, &claims, by_range);
	}
	flight->count = 0;
}

void flights_add(struct watched_queue *queue, struct function *function, const struct posted *request)
{
	struct flight *flight = malloc(sizeof(*flight) + request->count * sizeof(struct piece));

	if (!flight)
		return;
	*flight = (struct flight){.queue = queue,
				  .info = request->info,
				  .site = caller.site,
				  .wr_id = request->wr_id,
				  .wqe = request->wqe,
				  .signalled = request->signalled,
				  .fenced = request->fenced};
	checks_lock();
	TAILQ_INSERT_TAIL(&queue->flights, flight, link);
	take_pieces(flight, function, request);
	if (has_trait(flight, SENDS_DATA) && check_fences(flight))
		flight->hashed = hash_of(flight, &flight->hash);
	if (!flight->hashed)
		check_mapped(flight, "before");
	for (unsigned i = 0; !flight->info && i < flight->count; i++)
		claim(&flight->pieces[i]);
	queue->fetches += has_trait(flight, FETCHES_DATA);
	room_note_request(queue, flight->signalled, flight->site);
	checks_unlock();
}

static void retire(struct watched_queue *queue, struct flight *flight)
{
	release_pieces(flight);
	queue->fetches -= has_trait(flight, FETCHES_DATA);
	room_note_retirement(queue, flight->signalled);
	TAILQ_REMOVE(&queue->flights, flight, link);
	free(flight);
}

/* Programs take a message from the peer as proof that theirs have arrived, and on every card it is one. */
static void note_answer(struct watched_queue *sq)
{
	for (struct flight *flight = TAILQ_LAST(&sq->flights, flight_list); flight && !flight->answered;
	     flight = TAILQ_PREV(flight, flight_list, link)) {
		flight->answered = true;
		if (has_trait(flight, SENDS_DATA)) {
			check_intact(flight);
			release_pieces(flight);
			flight->hashed = false;
		}
	}
}

void flights_complete(struct watched_queue *queue, struct watched_qp *qp, uint32_t wqe, bool succeeded)
{
	struct flight *completed;

	checks_lock();
	if (qp && succeeded && !queue->is_send_queue)
		note_answer(&qp->sq);
	TAILQ_FOREACH(completed, &queue->flights, link)
		if (completed->wqe == wqe)
			break;
	for (struct flight *flight = completed && queue->is_send_queue ? TAILQ_FIRST(&queue->flights)
								       : completed,
			   *next;
	     flight; flight = next) {
		next = flight == completed ? NULL : TAILQ_NEXT(flight, link);
		if (succeeded)
			check_intact(flight);
		retire(queue, flight);
	}
	checks_unlock();
}

static const struct flight *user_of_key(const struct watched_queue *queue, uint32_t lkey)
{
	const struct flight *flight;

	TAILQ_FOREACH(flight, &queue->flights, link)
		for (unsigned i = 0; i < flight->count; i++)
			if (flight->pieces[i].lkey == lkey)
				return flight;
	return NULL;
}

void flights_note_deregistration(const struct ibv_mr *mr)
{
	checks_lock();
	for (const struct watched_queue *queue = *uses_of(mr->lkey) ? LIST_FIRST(&queues) : NULL; queue;
	     queue = LIST_NEXT(queue, link)) {
		const struct flight *flight =
			queue->context == mr->context ? user_of_key(queue, mr->lkey) : NULL;

		if (flight && is_working(queue)) {
			const void *site = site_in_program(caller.site);

			REPORT(FINDING_DEREGISTERED, site,
			       "the MR with lkey %#x was deregistered while %s was outstanding; deregistered "
			       "in %s, posted in %s",
			       mr->lkey, FLIGHT(flight), SITE(site), SITE(flight->site));
			break;
		}
	}
	checks_unlock();
}

/* A receive that ends with its UD QP can have lost only a datagram, as the network might. */
static void inspect(const struct watched_queue *queue)
{
	bool takes_datagrams = queue->qp && queue->qp->type == IBV_QPT_UD && !queue->is_send_queue;
	const struct flight *flight =
		!takes_datagrams && is_working(queue) ? TAILQ_FIRST(&queue->flights) : NULL;

	while (flight && check_mapped(flight, "while"))
		flight = TAILQ_NEXT(flight, link);
}

void flights_inspect(struct watched_queue *queue)
{
	checks_lock();
	inspect(queue);
	checks_unlock();
}

void flights_inspect_all(void)
{
	const struct watched_queue *queue;

	checks_lock();
	LIST_FOREACH(queue, &queues, link)
		inspect(queue);
	checks_unlock();
}

void flights_open(struct watched_queue *queue)
{
	TAILQ_INIT(&queue->flights);
	checks_lock();
	LIST_INSERT_HEAD(&queues, queue, link);
	checks_unlock();
}

static void drop(struct watched_queue *queue)
{
	for (struct flight *flight = TAILQ_FIRST(&queue->flights), *next; flight; flight = next) {
		next = TAILQ_NEXT(flight, link);
		retire(queue, flight);
	}
	room_give_back(queue);
}

void flights_drop(struct watched_queue *queue)
{
	checks_lock();
	drop(queue);
	checks_unlock();
}

void flights_drop_all(void)
{
	struct watched_queue *queue;

	checks_lock();
	LIST_FOREACH(queue, &queues, link)
		drop(queue);
	checks_unlock();
}

void flights_close(struct watched_queue *queue)
{
	checks_lock();
	drop(queue);
	LIST_REMOVE(queue, link);
	checks_unlock();
}

void flights_close_all(const struct ibv_context *context)
{
	checks_lock();
	for (struct watched_queue *queue = LIST_FIRST(&queues), *next; queue; queue = next) {
		next = LIST_NEXT(queue, link);
		if (queue->context == context) {
			drop(queue);
			LIST_REMOVE(queue, link);
		}
	}
	checks_unlock();
}
