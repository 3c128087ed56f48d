/* Turns the daemon's events into librdmacm's, and lets each id learn from them. */
#include "base/explain.h"
#include "base/libfabric.h"
#include "base/random.h"
#include "cm/address.h"
#include "cm/batch.h"
#include "cm/commands.h"
#include "cm/mad.h"
#include "cm/session.h"
#include "fabric/gids.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

/* A message does not say how much of its private data is meant, so programs get all that there is. */
static void copy_private_data(const struct id *id, const struct cm_message *message, size_t skipped,
			      struct ucma_abi_event_resp *out)
{
	size_t length = mad_private_bytes(message->kind) - skipped;
	bool datagrams = id->binding.qp_type == IBV_QPT_UD;

	memcpy(datagrams ? out->param.ud.private_data : out->param.conn.private_data,
	       message->private_data + skipped, length);
	*(datagrams ? &out->param.ud.private_data_len : &out->param.conn.private_data_len) = length;
}

/* From a REQ or REP. What the peer can answer is what this end may ask, and the other way round. */
static void take_terms(struct id *id, const struct cm_message *message, struct ucma_abi_conn_param *out)
{
	const struct cm_terms *theirs = &message->terms;

	out->qp_num = id->peer_qpn = message->xrc_qpn ? message->xrc_qpn : theirs->qpn;
	out->responder_resources = id->terms.responder_resources = theirs->initiator_depth;
	out->initiator_depth = id->terms.initiator_depth = theirs->responder_resources;
	out->rnr_retry_count = id->terms.rnr_retry_count = theirs->rnr_retry_count;
	if (message->kind == CM_REQ)
		out->retry_count = id->terms.retry_count = theirs->retry_count;
	out->flow_control = theirs->flow_control;
	out->srq = theirs->srq;
	id->peer_psn = theirs->psn;
}

static int take_request(const struct id *listener, const struct cm_event *event,
			struct ucma_abi_event_resp *out)
{
	const struct cm_message *request = &event->cause;
	uint16_t family = listener->binding.address.family;
	struct id *id = id_new(event->new_id, listener->channel);

	if (!id) {
		session_tell(&(struct cm_command){
			.operation = CM_DESTROY, .channel = listener->channel, .id = event->new_id});
		return ENOMEM;
	}
	id->state = ID_REQUEST_RECEIVED;
	id->known_to_daemon = true;
	id->space = listener->space;
	id->binding.qp_type = mad_qp_type(request);
	request_get_addresses(request, family, &id->peer, &id->binding.address);
	id->peer.scope = id->binding.address.scope = address_scope_at(&request->destination);
	copy_private_data(id, request, request_header_bytes(id->peer.family), out);
	if (request->kind == CM_REQ) {
		id->path = request->path;
		id->has_path = true;
		id->terms.psn = low_bits(random_u32(), NUMBER_BITS);
		take_terms(id, request, &out->param.conn);
	}
	out->id = id->handle;
	return 0;
}

static void explain_no_listener(const struct id *id, const struct cm_binding *hint)
{
	const struct cm_address *wanted = &id->peer, *found = &hint->address;
	char more[160] = "";

	if (hint->listening && found->space != wanted->space)
		snprintf(more, sizeof(more), " in %s; a listener exists on %s in %s",
			 port_space_name(wanted->space), ADDRESS(found), port_space_name(found->space));
	else if (hint->listening && found->port != wanted->port)
		snprintf(more, sizeof(more), "; a listener exists on port %u, at %s", found->port,
			 ADDRESS(found));
	else if (hint->listening)
		snprintf(more, sizeof(more), "; the listener on that port takes only %s", ADDRESS(found));
	else if (found->family)
		snprintf(more, sizeof(more), "; process %d is bound to %s, but has not called rdma_listen",
			 hint->pid, ADDRESS(found));
	explain("rdma_connect: nobody listens on %s%s", ADDRESS(wanted), more);
}

/* A program's own rdma_reject() is an answer, not a fault, and gets no line. */
static void explain_failure(const struct id *id, const struct cm_event *event)
{
	bool datagrams = id->binding.qp_type == IBV_QPT_UD;
	enum ibv_qp_type needed =
		id->binding.qp_type == IBV_QPT_XRC_SEND ? IBV_QPT_XRC_RECV : id->binding.qp_type;

	if (event->status == -ETIMEDOUT)
		explain("%s did not answer the connection manager in time", ADDRESS(&id->peer));
	else if (event->status < 0)
		explain("rdma_connect: cannot ask %s: %s", ADDRESS(&id->peer), strerror(-event->status));
	else if (event->status == (datagrams ? SIDR_NO_SUCH_SERVICE : REJECT_INVALID_SERVICE_ID))
		explain_no_listener(id, &event->hint);
	else if (event->hint.listening && event->hint.qp_type != needed)
		explain("rdma_connect: the listener on %s serves QPs of type %d, not %d", ADDRESS(&id->peer),
			event->hint.qp_type, needed);
	else if (event->status == REJECT_TIMEOUT)
		explain("%s gave up on the connection, destroyed its id or ended", ADDRESS(&id->peer));
	else if (!datagrams && event->status != REJECT_BY_CONSUMER && event->status != REJECT_VENDOR_OPTION)
		explain("%s rejected the connection with reason %d", ADDRESS(&id->peer), event->status);
}

static void describe_destination(const struct id *id, uint32_t qpn, uint32_t qkey,
				 struct ucma_abi_ud_param *out)
{
	out->qp_num = qpn;
	out->qkey = qkey;
	out->ah_attr = id_ah_attr(id);
}

static void take_peers_event(struct id *id, const struct cm_event *event, struct ucma_abi_event_resp *out)
{
	const struct cm_message *cause = &event->cause;

	if (cause->kind == CM_REP || cause->kind == CM_REJ || cause->kind == CM_SIDR_REP)
		copy_private_data(id, cause, 0, out);
	if (event->type == RDMA_CM_EVENT_CONNECT_RESPONSE) {
		take_terms(id, cause, &out->param.conn);
		id->state = ID_REPLY_RECEIVED;
	} else if (event->type == RDMA_CM_EVENT_ESTABLISHED) {
		if (cause->kind == CM_SIDR_REP)
			describe_destination(id, cause->terms.qpn, cause->terms.qkey, &out->param.ud);
		id->state = ID_CONNECTED;
	} else {
		if (event->status)
			explain_failure(id, event);
		id->state = ID_FINISHED;
	}
}

/* rxm drops a connection's completions when it sees DISCONNECTED. If it was preempted just after polling its
 * CQ, those include the peer's last message, and it hangs. So it polls once more before it sees the event. */
static bool put_off(struct id *id, const struct cm_event *event, int fd)
{
	if (event->type != RDMA_CM_EVENT_DISCONNECTED || id->disconnection_put_off ||
	    !process_uses_libfabric() || !(fcntl(fd, F_GETFL) & O_NONBLOCK))
		return false;

	struct cm_command command = id_command(id, CM_POST);

	id->disconnection_put_off = true;
	command.event = *event;
	return !session_tell(&command);
}

int ucma_get_event(struct ucma_call *call)
{
	enum { MULTICAST_QPN = 0xffffff };
	struct ucma_abi_event_resp *out = &call->out.event;
	struct cm_event event;
	struct id *id;
	int error = batch_read_event(call->fd, call->channel, &event, &id);

	call->must_wait = !id && (!error || error == EAGAIN);
	if (!id)
		return error;
	if (put_off(id, &event, call->fd))
		return EAGAIN;
	out->uid = id->uid;
	out->id = id->member ? id->member->handle : id->handle;
	out->event = event.type;
	out->status = event.status;
	if (event.origin == CM_FROM_PROGRAM)
		memcpy(&out->param, &event.argument, sizeof(event.argument));
	else if (event.type == RDMA_CM_EVENT_MULTICAST_JOIN)
		describe_destination(id, MULTICAST_QPN, RDMA_UDP_QKEY, &out->param.ud);
	else if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST)
		error = take_request(id, &event, out);
	else if (event.origin == CM_FROM_PEER)
		take_peers_event(id, &event, out);
	if (error)
		return error;
	id->events_reported++;
	if (id->member)
		id->member->events_reported++;
	return 0;
}

/* The event is there to be read when this returns. */
int ucma_write_event(struct ucma_call *call)
{
	enum { EVENT_USER = 18, EVENT_INTERNAL };
	const struct ucma_write_event *in = &call->in.write_event;
	struct cm_command command = id_command(call->id, CM_POST);

	if (in->event != EVENT_USER && in->event != EVENT_INTERNAL)
		return refuse(EINVAL, "rdma_write_cm_event: a program may not write event %u", in->event);
	command.event.origin = CM_FROM_PROGRAM;
	command.event.type = in->event;
	command.event.status = (int32_t)in->status;
	command.event.argument = in->argument;
	return session_do(&command, -1);
}
