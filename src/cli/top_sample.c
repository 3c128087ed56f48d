#include "cli/top_sample.h"

#include "base/sys.h"
#include "cli/fabric_tour.h"
#include "device/cq.h"
#include "device/srq.h"
#include "fabric/space.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static int order_of(double a, double b)
{
	return (a > b) - (a < b);
}

static int by_number(const void *a, const void *b)
{
	return order_of(((const struct qp_sample *)a)->qpn, ((const struct qp_sample *)b)->qpn);
}

static int by_process(const void *a, const void *b)
{
	return order_of(((const struct qp_sample *)a)->space, ((const struct qp_sample *)b)->space);
}

static int busier_first(const double *a, const double *b)
{
	return order_of(b[SENDS] + b[RECEIVES], a[SENDS] + a[RECEIVES]);
}

static int by_activity(const void *left, const void *right)
{
	const struct qp_sample *a = left, *b = right;
	int order = busier_first(a->process_figures, b->process_figures);

	order = order ? order : by_process(a, b);
	order = order ? order : busier_first(a->figures, b->figures);
	return order ? order : by_number(a, b);
}

/* Of the requests that were done last, whose WQEs are still in the ring. */
static double mean_length(struct function *function, const struct qp_context *qp, uint32_t done,
			  uint32_t count)
{
	enum { MOST_SAMPLED = 256 };
	mtr_cursor cursor = 0;
	double sum = 0;

	count = qp->sq.map.pages && function_map_heap(function)
			? MIN(count, MIN(bit(qp->sq.depth_shift), MOST_SAMPLED))
			: 0;
	for (uint32_t n = done - count; n != done; n++)
		sum += ((const struct send_wqe *)mtr_entry(function, &qp->sq, &cursor, n))->length;
	return count ? sum / count : 0;
}

static void name_process(struct qp_sample *out, uint32_t space)
{
	const struct space_slot *slot = space_at(space);

	if (!space_alive(space)) {
		strcpy(out->name, "(exited)"); // NOLINT(clang-analyzer-security.insecureAPI.strcpy)
		return;
	}
	out->space = space;
	out->pid = slot->pid;
	for (size_t i = 0; i < sizeof(slot->name) && slot->name[i]; i++)
		out->name[i] = isprint((unsigned char)slot->name[i]) ? slot->name[i] : '?';
}

/* The consumer's count is read first, so that it is never the later one. */
static void read_queues(struct function *function, const struct qp_context *qp, struct qp_sample *out)
{
	const struct srq_context *srq = qp->srq ? srq_at(function, qp->srq - 1) : NULL;
	bool restarts = qp->responder.resets_seen != load_acquire(&qp->resets);

	out->sends_done = qp->requester.done;
	out->receives_done = srq        ? srq->receive.consumed
			     : restarts ? qp->rq_start
					: qp->responder.receive.consumed;
	atomic_thread_fence(memory_order_acquire);

	const struct queue_record *record = qp_record(function, qp);
	int32_t sends = (int32_t)(load_acquire(&record->sends_posted) - out->sends_done);
	int32_t receives =
		(int32_t)(load_acquire(&(srq ? srq_record(function, srq) : record)->receives_posted) -
			  out->receives_done);

	out->figures[SQ_DEPTH] = MAX(sends, 0);
	out->figures[RQ_DEPTH] = MAX(receives, 0);
	out->figures[RETRIES] = qp->requester.retries;
	out->figures[ERRORS] = qp->requester.errors;
}

static struct qp_sample read_qp(struct function *function, const struct qp_context *qp,
				const struct sample *before, double seconds)
{
	struct qp_sample out = {
		.qpn = qp->qpn,
		.function = load_relaxed(&function->id),
		.srq = qp->srq,
		.type = qp->type,
		.state = load_acquire(&qp->state),
		.stall = qp->requester.stall,
		.dest_qpn = qp->dest_qpn,
	};
	const struct qp_sample *old =
		before->count ? bsearch(&out, before->qps, before->count, sizeof(out), by_number) : NULL;

	name_process(&out, tour_creator(function));
	read_queues(function, qp, &out);
	if (!old || old->function != out.function)
		return out;

	uint32_t sends = MAX((int32_t)(out.sends_done - old->sends_done), 0);

	out.figures[SENDS] = sends / seconds;
	out.figures[SENT_BYTES] = out.figures[SENDS] * mean_length(function, qp, out.sends_done, sends);
	out.figures[RECEIVES] = MAX((int32_t)(out.receives_done - old->receives_done), 0) / seconds;
	return out;
}

static int by_receive_queue(const void *left, const void *right)
{
	const struct qp_sample *a = left, *b = right;
	int order = by_process(a, b);

	order = order ? order : order_of(a->function, b->function);
	return order ? order : order_of(a->srq, b->srq);
}

/* Each QP of an SRQ shows the SRQ's figures, which count once. */
static void sum_processes(struct sample *sample)
{
	struct qp_sample *end = sample->qps + sample->count;

	qsort(sample->qps, sample->count, sizeof(*sample->qps), by_receive_queue);
	for (struct qp_sample *first = sample->qps, *qp; first < end; first = qp) {
		double sums[FIGURES] = {0};

		for (qp = first; qp < end && !by_process(qp, first); qp++) {
			bool shares = qp > first && qp->srq && !by_receive_queue(qp, qp - 1);

			for (int figure = 0; figure < FIGURES; figure++)
				sums[figure] += shares && (figure == RECEIVES || figure == RQ_DEPTH)
							? 0
							: qp->figures[figure];
		}
		for (; first < qp; first++)
			memcpy(first->process_figures, sums, sizeof(sums));
	}
}

static bool append(struct sample *sample, size_t *capacity, struct qp_sample qp)
{
	if (sample->count == *capacity) {
		struct qp_sample *qps =
			reallocarray(sample->qps, *capacity = MAX(2 * *capacity, 64), sizeof(qp));

		if (!qps)
			return false;
		sample->qps = qps;
	}
	sample->qps[sample->count++] = qp;
	return true;
}

bool sample_advance(struct sample *sample)
{
	struct sample before = *sample;
	struct function *function;
	const struct qp_context *qp;
	size_t capacity = 0;
	bool complete = true;

	if (before.count)
		qsort(before.qps, before.count, sizeof(*before.qps), by_number);
	*sample = (struct sample){.at_ns = now_ns(), .port_down = load_relaxed(&directory->port_down)};

	double seconds = (double)(sample->at_ns - before.at_ns) / NS_PER_S;

	for (uint32_t slot = 0; (function = tour_next_function(&slot));)
		for (uint32_t index = 0; complete && (qp = tour_next_qp(function, &index));)
			complete = append(sample, &capacity, read_qp(function, qp, &before, seconds));
	free(before.qps);
	if (sample->count) {
		sum_processes(sample);
		qsort(sample->qps, sample->count, sizeof(*sample->qps), by_activity);
	}
	return complete;
}
