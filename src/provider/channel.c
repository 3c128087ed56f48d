/* Completion channels. The descriptor is an eventfd that counts the entries of the channel's EQ. */
#include "base/sys.h"
#include "device/eq.h"
#include "driver/eq.h"
#include "fabric/descriptors.h"
#include "provider/events.h"
#include "provider/verbs.h"

#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

static int open_channel(struct function *function, struct channel *channel)
{
	int fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
	int error = fd < 0 ? errno : descriptor_publish(load_relaxed(&function->id), fd, &channel->signal);

	if (error) {
		explain("cannot make the descriptor of a completion channel: %s", fabric_strerror(error));
	} else {
		error = eq_create(function, channel->signal, false, &channel->eq);
		if (error)
			descriptor_withdraw(channel->signal);
	}
	if (error && fd >= 0)
		sys_close(fd);
	channel->verbs.fd = fd;
	return error;
}

struct ibv_comp_channel *provider_create_comp_channel(struct ibv_context *context)
{
	struct channel *channel = object_alloc(sizeof(*channel));
	int error = channel ? open_channel(function_of(context), channel) : ENOMEM;

	if (error) {
		free(channel);
		return verb_failed(error);
	}
	channel->verbs.context = context;
	pthread_mutex_init(&channel->lock, NULL);
	return &channel->verbs;
}

int provider_destroy_comp_channel(struct ibv_comp_channel *verbs)
{
	struct channel *channel = to_channel(verbs);
	int users = __atomic_load_n(&verbs->refcnt, __ATOMIC_RELAXED);

	if (users)
		return verb_status(refuse(EBUSY, "the completion channel is still used by %d CQs", users));
	eq_destroy(function_of(verbs->context), channel->eq);
	descriptor_withdraw(channel->signal);
	close(verbs->fd);
	free(channel);
	return 0;
}

/* The daemon's end adds a token that has no entry. It goes back, for the channel's other sleepers. */
static int report_lost_daemon(const struct ibv_comp_channel *verbs)
{
	syscall(SYS_write, verbs->fd, &(uint64_t){1}, sizeof(uint64_t));
	errno = refuse_in_fabric(EIO, "cannot wait for a completion event");
	return -1;
}

int provider_get_cq_event(struct ibv_comp_channel *verbs, struct ibv_cq **cq_out, void **cq_context)
{
	struct channel *channel = to_channel(verbs);
	struct context *context = to_context(verbs->context);
	struct cq *cq = NULL;
	union eqe entry;
	uint64_t token;

	while (!cq) {
		if (read(verbs->fd, &token, sizeof(token)) != sizeof(token))
			return -1;
		pthread_mutex_lock(&channel->lock);
		if (eq_pop(context->function, channel->eq, &entry) &&
		    (cq = context->objects->cq[entry.index % MAX_CQS]))
			cq->completion_events++;
		pthread_mutex_unlock(&channel->lock);
		if (!cq && fabric_daemon_gone())
			return report_lost_daemon(verbs);
	}
	*cq_out = &cq->verbs;
	*cq_context = cq->verbs.cq_context;
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count)
{
	acknowledge(&cq->mutex, &cq->cond, &cq->comp_events_completed, count);
}

static bool is_for_cq(union eqe entry, const void *index)
{
	return entry.index == *(const uint32_t *)index;
}

/* Another thread may take any token first, so looking before a read that blocks would not do. */
void completion_events_withdraw(struct cq *cq)
{
	struct channel *channel = to_channel(cq->verbs.channel);
	struct iovec token = {&(uint64_t){0}, sizeof(uint64_t)};

	for (unsigned count = eq_withdraw(cq->function, channel->eq, is_for_cq, &cq->verbs.handle); count;
	     count--)
		syscall(SYS_preadv2, channel->verbs.fd, &token, 1, -1L, -1L, RWF_NOWAIT);
}
