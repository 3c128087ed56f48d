/* The program's side of a connection: it words each message, and the daemon's state machine sends it. */
#include "base/explain.h"
#include "base/random.h"
#include "cm/address.h"
#include "cm/commands.h"
#include "cm/mad.h"
#include "cm/session.h"
#include "fabric/link.h"

#include <errno.h>
#include <string.h>

enum { MOST_RETRIES = 7, ACK_DELAY = 15 };

static struct cm_command sending(struct id *id, enum cm_kind kind)
{
	struct cm_command command = id_command(id, CM_SEND);

	command.message.kind = kind;
	return command;
}

static int send_and_enter(struct id *id, const struct cm_command *command, enum id_state state)
{
	int error = session_tell(command);

	if (!error)
		id->state = state;
	return error;
}

static int put_private_data(struct cm_message *message, size_t offset, const uint8_t *data, size_t length,
			    const char *call)
{
	size_t room = mad_private_bytes(message->kind) - offset;

	if (length > room)
		return refuse(EINVAL, "%s: %zu bytes of private data are more than the %zu that fit", call,
			      length, room);
	memcpy(message->private_data + offset, data, length);
	return 0;
}

static struct cm_terms terms_from(const struct id *id, const struct ucma_abi_conn_param *given)
{
	return (struct cm_terms){
		.qpn = low_bits(given->qp_num, NUMBER_BITS),
		.psn = id->terms.psn,
		.responder_resources = given->responder_resources,
		.initiator_depth = given->initiator_depth,
		.retry_count = MIN(given->retry_count, MOST_RETRIES),
		.rnr_retry_count = MIN(given->rnr_retry_count, MOST_RETRIES),
		.flow_control = !!given->flow_control,
		.srq = !!given->srq,
	};
}

static int set_transport(struct cm_message *req, enum ibv_qp_type type)
{
	if (type == IBV_QPT_UC) {
		req->transport = TRANSPORT_UC;
	} else if (type == IBV_QPT_XRC_SEND) {
		req->transport = TRANSPORT_EXTENDED;
		req->extended_transport = EXTENDED_XRC;
	} else if (type != IBV_QPT_RC && type != IBV_QPT_UD) {
		return refuse(EINVAL, "rdma_connect: a QP of type %d cannot ask for a connection", type);
	}
	return 0;
}

int ucma_connect(struct ucma_call *call)
{
	const struct ucma_abi_conn_param *given = &call->in.connect.conn_param;
	struct id *id = call->id;
	struct cm_command command = sending(id, id->binding.qp_type == IBV_QPT_UD ? CM_SIDR_REQ : CM_REQ);
	struct cm_message *request = &command.message;

	if (id->state != ID_ROUTE_RESOLVED)
		return id_wrong_state(id, "rdma_connect", "have just resolved its route");

	int error = set_transport(request, id->binding.qp_type);

	if (!error)
		error = put_private_data(request, request_header_bytes(id->peer.family), given->private_data,
					 given->private_data_len, "rdma_connect");
	if (error)
		return error;
	request_set_addresses(request, &id->binding.address, &id->peer);
	id->terms.psn = low_bits(random_u32(), NUMBER_BITS);
	id->terms = request->terms = terms_from(id, given);
	request->path = id->path;
	return send_and_enter(id, &command, ID_REQUEST_SENT);
}

static int check_request_stands(const struct id *id, const char *call)
{
	if (id->state == ID_REQUEST_RECEIVED && directory->cm.withdrawn[id->handle % MAX_CONNECTIONS])
		return refuse(EINVAL,
			      "%s: %s has withdrawn its request: it gave up, destroyed its id or ended", call,
			      ADDRESS(&id->peer));
	return 0;
}

static int send_sidr_rep(struct id *id, enum sidr_status status, uint32_t qpn, const uint8_t *data,
			 size_t length, const char *call)
{
	struct cm_command command = sending(id, CM_SIDR_REP);
	int error = put_private_data(&command.message, 0, data, length, call);

	command.message.status = status;
	command.message.service_id = address_service_id(&id->binding.address);
	command.message.terms.qpn = qpn;
	command.message.terms.qkey = status == SIDR_SUCCESS ? RDMA_UDP_QKEY : 0;
	return error ? error : send_and_enter(id, &command, ID_FINISHED);
}

static int send_rep(struct id *id, const struct ucma_abi_conn_param *given)
{
	struct cm_command command = sending(id, CM_REP);
	struct cm_message *rep = &command.message;
	int error = put_private_data(rep, 0, given->private_data, given->private_data_len, "rdma_accept");

	if (error)
		return error;
	rep->terms = terms_from(id, given);
	rep->ack_delay = ACK_DELAY;
	if (id->binding.qp_type == IBV_QPT_XRC_RECV) {
		rep->xrc_qpn = rep->terms.qpn;
		rep->terms.qpn = 0;
		rep->terms.srq = true;
	}
	id->terms.responder_resources = given->responder_resources;
	id->terms.initiator_depth = given->initiator_depth;
	return send_and_enter(id, &command, ID_REPLY_SENT);
}

/* Without parameters, this is the active end's answer to a response. */
int ucma_accept(struct ucma_call *call)
{
	const struct ucma_abi_conn_param *given = &call->in.accept.conn_param;
	struct id *id = call->id;

	if (!given->valid) {
		struct cm_command command = sending(id, CM_RTU);

		return id->state == ID_REPLY_RECEIVED
			       ? send_and_enter(id, &command, ID_CONNECTED)
			       : id_wrong_state(id, "rdma_establish", "have a response to answer");
	}
	if (id->state != ID_REQUEST_RECEIVED)
		return id_wrong_state(id, "rdma_accept", "have a request to answer");

	int error = check_request_stands(id, "rdma_accept");

	if (error)
		return error;
	id->uid = call->in.accept.uid;
	if (id->binding.qp_type != IBV_QPT_UD)
		return send_rep(id, given);
	return send_sidr_rep(id, SIDR_SUCCESS, given->qp_num, given->private_data, given->private_data_len,
			     "rdma_accept");
}

int ucma_reject(struct ucma_call *call)
{
	const struct ucma_abi_reject *in = &call->in.reject;
	struct id *id = call->id;
	struct cm_command command = sending(id, CM_REJ);
	bool datagrams = id->binding.qp_type == IBV_QPT_UD;

	command.message.status = in->reason ? in->reason : REJECT_BY_CONSUMER;
	if (command.message.status != REJECT_BY_CONSUMER && command.message.status != REJECT_VENDOR_OPTION)
		return refuse(EINVAL, "rdma_reject: a program may not give the reason %u", in->reason);
	if (datagrams ? id->state != ID_REQUEST_RECEIVED
		      : id->state < ID_REQUEST_SENT || id->state > ID_REPLY_RECEIVED)
		return id_wrong_state(id, "rdma_reject", "have a request or a response to answer");
	if (datagrams)
		return send_sidr_rep(id, SIDR_REJECTED, 0, in->private_data, in->private_data_len,
				     "rdma_reject");

	int error = check_request_stands(id, "rdma_reject");

	if (!error)
		error = put_private_data(&command.message, 0, in->private_data, in->private_data_len,
					 "rdma_reject");
	return error ? error : send_and_enter(id, &command, ID_FINISHED);
}

static bool has_connection(const struct id *id)
{
	return id->state >= ID_REQUEST_SENT && id->state <= ID_FINISHED;
}

int ucma_disconnect(struct ucma_call *call)
{
	struct cm_command command = id_command(call->id, CM_DISCONNECT);

	if (!has_connection(call->id))
		return id_wrong_state(call->id, "rdma_disconnect", "have begun a connection");
	return session_tell(&command);
}

int ucma_notify(struct ucma_call *call)
{
	struct cm_command command = id_command(call->id, CM_ASSUME_ESTABLISHED);
	struct cm_answer answer;

	if (call->in.notify.event != IBV_EVENT_COMM_EST)
		return refuse(EINVAL, "rdma_notify: the only event of interest is IBV_EVENT_COMM_EST, not %u",
			      call->in.notify.event);

	int error = session_ask(&command, -1, &answer);

	/* EISCONN only says that the RTU won the race, which correct programs must expect. */
	if (error || answer.error != EINVAL)
		return error ? error : answer.error;
	return id_wrong_state(call->id, "rdma_notify", "be waiting for its connection to be established");
}
