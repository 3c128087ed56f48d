/* Asynchronous events. The context's async_fd has one byte for each entry of its EQ. */
#include "base/sys.h"
#include "device/eq.h"
#include "device/reason.h"
#include "provider/events.h"
#include "provider/verbs.h"

#include <sys/socket.h>

void await_acknowledgements(pthread_mutex_t *mutex, pthread_cond_t *cond, const uint32_t *acknowledged,
			    uint32_t given, const char *verb)
{
	enum { PATIENCE_S = 2 };
	struct timespec deadline = {.tv_sec = time(NULL) + PATIENCE_S + 1};
	bool explained = false;

	pthread_mutex_lock(mutex);
	while ((int32_t)(given - *acknowledged) > 0) {
		if (explained) {
			pthread_cond_wait(cond, mutex);
		} else if (pthread_cond_timedwait(cond, mutex, &deadline) == ETIMEDOUT) {
			explain("destroying a queue waits for %s: %u of its events are not acknowledged",
				verb, given - *acknowledged);
			explained = true;
		}
	}
	pthread_mutex_unlock(mutex);
}

void acknowledge(pthread_mutex_t *mutex, pthread_cond_t *cond, uint32_t *acknowledged, uint32_t count)
{
	pthread_mutex_lock(mutex);
	*acknowledged += count;
	pthread_cond_signal(cond);
	pthread_mutex_unlock(mutex);
}

enum event_subject subject_of(unsigned type)
{
	switch (type) {
	case IBV_EVENT_CQ_ERR:
		return ABOUT_CQ;
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		return ABOUT_SRQ;
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		return ABOUT_QP;
	default:
		return type <= IBV_EVENT_PATH_MIG_ERR ? ABOUT_QP : ABOUT_DEVICE;
	}
}

struct event_owner {
	enum event_subject subject;
	uint32_t index;
};

static bool belongs_to(union eqe entry, const void *argument)
{
	const struct event_owner *owner = argument;

	return entry.index == owner->index &&
	       (entry.by_number ? ABOUT_XRC_QP : subject_of(entry.type)) == owner->subject;
}

void async_events_withdraw(struct context *context, enum event_subject subject, uint32_t index)
{
	struct event_owner owner = {subject, index};

	for (unsigned count = eq_withdraw(context->function, context->async_eq, belongs_to, &owner); count;
	     count--)
		syscall(SYS_recvfrom, context->verbs.context.async_fd, &(char){0}, 1, MSG_DONTWAIT, NULL,
			NULL);
}

static struct qp *find_qp(const struct context *context, union eqe entry)
{
	struct qp *qp = entry.by_number ? context->xrc_qps : context->objects->qp[entry.index % MAX_QPS];

	while (entry.by_number && qp && qp->verbs.qp_num != entry.index)
		qp = qp->next_xrc;
	return qp;
}

/* False if the entry's object is gone. Needs the context's mutex. */
static bool give_event(struct context *context, union eqe entry, struct ibv_async_event *event)
{
	struct qp *qp;
	struct cq *cq;
	struct srq *srq;

	*event = (struct ibv_async_event){.event_type = entry.type};
	switch (subject_of(entry.type)) {
	case ABOUT_QP:
		if (!(qp = find_qp(context, entry)))
			return false;
		event->element.qp = &qp->verbs;
		qp->async_events++;
		return true;
	case ABOUT_CQ:
		if (!(cq = context->objects->cq[entry.index % MAX_CQS]))
			return false;
		event->element.cq = &cq->verbs;
		cq->async_events++;
		return true;
	case ABOUT_SRQ:
		if (!(srq = context->objects->srq[entry.index % MAX_SRQS]))
			return false;
		event->element.srq = &srq->verbs;
		srq->async_events++;
		return true;
	default:
		event->element.port_num = entry.type == IBV_EVENT_DEVICE_FATAL ? 0 : (int)entry.index;
		return true;
	}
}

/* The daemon holds the other end of async_fd. */
static int report_lost_daemon(struct context *context, struct ibv_async_event *event)
{
	if (atomic_exchange(&context->fatal_reported, true)) {
		errno = EIO;
		return -1;
	}
	explain("the fabric's daemon has gone, and the device with it (IBV_EVENT_DEVICE_FATAL)");
	*event = (struct ibv_async_event){.event_type = IBV_EVENT_DEVICE_FATAL};
	return 0;
}

int provider_get_async_event(struct ibv_context *verbs, struct ibv_async_event *event)
{
	struct context *context = to_context(verbs);
	union eqe entry;
	char token;

	for (bool given = false; !given;) {
		ssize_t length = read(verbs->async_fd, &token, sizeof(token));

		if (length == 0 || (length < 0 && errno == ECONNRESET))
			return report_lost_daemon(context, event);
		if (length < 0)
			return -1;
		pthread_mutex_lock(&verbs->mutex);
		given = eq_pop(context->function, context->async_eq, &entry) &&
			give_event(context, entry, event);
		pthread_mutex_unlock(&verbs->mutex);
	}
	reason_explain(context->function, entry.reason, ibv_event_type_str(event->event_type));
	return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
	struct ibv_qp *qp = event->element.qp;
	struct ibv_cq *cq = event->element.cq;
	struct ibv_srq *srq = event->element.srq;
	enum event_subject subject = subject_of(event->event_type);

	if (subject == ABOUT_QP)
		acknowledge(&qp->mutex, &qp->cond, &qp->events_completed, 1);
	else if (subject == ABOUT_CQ)
		acknowledge(&cq->mutex, &cq->cond, &cq->async_events_completed, 1);
	else if (subject == ABOUT_SRQ)
		acknowledge(&srq->mutex, &srq->cond, &srq->events_completed, 1);
}
