/*
 * A connection has one timer, whose meaning follows its state:
 *
 *   REQ_SENT, REP_SENT, DREQ_SENT, SIDR_SENT  send again; after the last retry, give up
 *   UNCLAIMED                                 look for a listener again; after the last try, reject
 *   DREQ_RECEIVED                             answer for an owner that has not
 *   TIMEWAIT                                  close: no packet of the connection is left in the network
 *
 * A repeated message means that our answer was lost or is late, so it gets that answer again, or an MRA.
 */
#include "cm/connection.h"

#include "base/bits.h"
#include "cm/connection_table.h"
#include "fabric/gids.h"

#include <errno.h>

/* Exponents: n means 4.096 us times 2^n. The first two are Linux's. */
enum {
	ANSWER_TIMEOUT = 20, /* 4.3 s */
	MRA_TIMEOUT = 24,    /* 69 s, and the longest that a peer may ask of us */
	DREQ_GRACE = 18,     /* 1.1 s */
	SIDR_TIMEWAIT = 21,
	LISTENER_POLL = 12, /* 17 ms */
};

enum { RETRIES = 15, LISTENER_POLLS = 25 };

static const struct connection_hooks *hooks;

void connections_start(const struct connection_hooks *new_hooks)
{
	hooks = new_hooks;
}

static uint64_t duration_ns(unsigned exponent)
{
	return UINT64_C(4096) << MIN(exponent, MRA_TIMEOUT);
}

static void report(struct connection *connection, enum rdma_cm_event_type type, int status,
		   const struct cm_message *cause)
{
	if (connection->owner)
		hooks->report(connection->owner, type, status, cause);
}

static void enter(struct connection *connection, enum connection_state state, uint64_t timer_ns)
{
	connection->state = state;
	connection_set_timer(connection, timer_ns ? hooks->clock_ns() + timer_ns : 0);
}

static void enter_timewait(struct connection *connection)
{
	connection_unlist(connection, PEER_QPN);
	enter(connection, STATE_TIMEWAIT, connection->timewait_ns);
}

/* May free the connection. */
static void enter_closed(struct connection *connection)
{
	connection_unlist(connection, PEER_ID);
	enter(connection, STATE_CLOSED, 0);
	if (!connection->owner)
		connection_free(connection);
}

/* Peers tell hosts apart by their GUIDs, and every Verbena has the same. */
static uint64_t guid_at(const union ibv_gid *gid)
{
	return DEVICE_GUID ^ gid->global.subnet_prefix ^ gid->global.interface_id;
}

static void resend(const struct connection *connection)
{
	hooks->transmit(&connection->gid, &connection->peer_gid, connection->last_sent);
}

static void send_message(struct connection *connection, struct cm_message message)
{
	message.source = connection->gid;
	message.destination = connection->peer_gid;
	message.sender_id = connection->id;
	message.receiver_id = connection->peer_id;
	message.transaction = connection->transaction;
	if (message.kind != CM_REJ || message.detail_bytes)
		message.guid = guid_at(&connection->gid);
	mad_pack(&message, connection->last_sent);
	resend(connection);
}

/* Sends a message that is repeated until it is answered. */
static void ask(struct connection *connection, struct cm_message message, enum connection_state state)
{
	connection->retries_left = connection->retries;
	connection->retry_ns = connection->answer_ns;
	connection->peer_is_slow = false;
	enter(connection, state, connection->retry_ns);
	send_message(connection, message);
}

/* Sends the last word on a request, which a repeat of that request gets again. */
static void conclude(struct connection *connection, struct cm_message message)
{
	connection->concluded = true;
	enter_timewait(connection);
	send_message(connection, message);
}

/* Answers a message for which there is no connection. */
static void reply_to(const struct cm_message *message, enum cm_kind kind, uint16_t status)
{
	struct cm_message reply = {
		.kind = kind,
		.status = status,
		.transaction = message->transaction,
		.service_id = message->service_id,
		.sender_id = message->receiver_id,
		.receiver_id = message->sender_id,
	};
	uint8_t mad[MAD_BYTES];

	mad_pack(&reply, mad);
	hooks->transmit(&message->destination, &message->source, mad);
}

static enum cm_subject subject_in(enum connection_state state)
{
	return state == STATE_REQ_RECEIVED   ? SUBJECT_REQ
	       : state == STATE_REP_RECEIVED ? SUBJECT_REP
					     : SUBJECT_OTHER;
}

static bool is_connecting(const struct connection *connection)
{
	return connection->state >= STATE_REQ_SENT && connection->state <= STATE_REP_RECEIVED;
}

static void send_rej(struct connection *connection, struct cm_message rej)
{
	rej.kind = CM_REJ;
	rej.subject = subject_in(connection->state);
	/* The peer's id is not known yet, so the peer must look for ours, by our GUID. */
	if (connection->state == STATE_REQ_SENT && rej.status == REJECT_TIMEOUT)
		rej.detail_bytes = sizeof(rej.guid);
	conclude(connection, rej);
}

static void send_mra(struct connection *connection)
{
	send_message(connection, (struct cm_message){.kind = CM_MRA,
						     .subject = subject_in(connection->state),
						     .sender_timeout = MRA_TIMEOUT});
}

static void send_dreq(struct connection *connection)
{
	connection->transaction = bit(32) | connection->id;
	ask(connection, (struct cm_message){.kind = CM_DREQ, .terms.qpn = connection->peer_qpn},
	    STATE_DREQ_SENT);
}

static void send_drep(struct connection *connection)
{
	enter_timewait(connection);
	send_message(connection, (struct cm_message){.kind = CM_DREP});
}

static void report_disconnected(struct connection *connection, int status, const struct cm_message *cause)
{
	connection->disconnected = true;
	report(connection, RDMA_CM_EVENT_DISCONNECTED, status, cause);
}

/* A remote QP that we think connected, and that connects again, belongs to a host that lost its memory. */
static bool end_stale_connection(const union ibv_gid *peer_gid, uint32_t peer_qpn)
{
	struct connection *stale = connection_by_peer(peer_gid, PEER_QPN, peer_qpn);

	if (stale && stale->state == STATE_ESTABLISHED)
		send_dreq(stale);
	return stale;
}

static void note_peer_qpn(struct connection *connection, uint32_t qpn)
{
	connection->peer_qpn = qpn;
	if (hooks->is_remote(&connection->peer_gid))
		connection_list(connection, PEER_QPN, qpn);
}

static void set_times(struct connection *connection, const struct cm_message *request, unsigned timeout)
{
	bool datagrams = request->kind == CM_SIDR_REQ;

	connection->retries = request->retries;
	connection->timewait_ns = duration_ns(datagrams ? SIDR_TIMEWAIT : request->path.ack_timeout);
	connection->answer_ns = duration_ns(timeout) + (datagrams ? 0 : connection->timewait_ns);
}

/* The reason to turn a request away unseen, or 0. */
static uint16_t fault_in_req(const struct cm_message *req)
{
	if (!mad_qp_type(req))
		return REJECT_INVALID_TRANSPORT;
	if (req->path.mtu < IBV_MTU_256 || req->path.mtu > IBV_MTU_4096)
		return REJECT_INVALID_MTU;
	return end_stale_connection(&req->source, req->terms.qpn) ? REJECT_STALE_CONNECTION : 0;
}

static void turn_away(const struct cm_message *request, enum admission admission)
{
	bool unknown = admission != ADMIT_WRONG_TYPE;

	if (admission == ADMIT_NO_ROOM)
		return;
	if (request->kind == CM_REQ)
		reply_to(request, CM_REJ, unknown ? REJECT_INVALID_SERVICE_ID : REJECT_BY_CONSUMER);
	else
		reply_to(request, CM_SIDR_REP, unknown ? SIDR_NO_SUCH_SERVICE : SIDR_REJECTED);
}

/* May free the connection. */
static void seek_owner(struct connection *connection, const struct cm_message *request)
{
	enum admission admission = hooks->admit(connection, request);

	if (admission == ADMIT_NO_LISTENER_YET && connection->retries_left) {
		connection->retries_left--;
		mad_pack(request, connection->last_sent);
		enter(connection, STATE_UNCLAIMED, duration_ns(LISTENER_POLL));
	} else if (admission != ADMIT) {
		enter_closed(connection);
		turn_away(request, admission);
	} else if (request->kind == CM_REQ) {
		enter(connection, STATE_REQ_RECEIVED, 0);
		note_peer_qpn(connection, request->terms.qpn);
	} else {
		enter(connection, STATE_SIDR_RECEIVED, 0);
	}
}

static void receive_new_request(const struct cm_message *request)
{
	uint16_t fault = request->kind == CM_REQ ? fault_in_req(request) : 0;
	struct connection *connection =
		fault ? NULL : connection_new(&request->destination, &request->source);

	if (fault)
		reply_to(request, CM_REJ, fault);
	if (!connection)
		return;
	connection->peer_id = request->sender_id;
	connection->transaction = request->transaction;
	connection->xrc_target = mad_qp_type(request) == IBV_QPT_XRC_RECV;
	connection->retries_left = LISTENER_POLLS;
	set_times(connection, request, request->sender_timeout);
	connection_list(connection, PEER_ID, request->sender_id);
	seek_owner(connection, request);
}

static void receive_request(const struct cm_message *request)
{
	struct connection *connection = connection_by_peer(&request->source, PEER_ID, request->sender_id);

	if (!connection)
		receive_new_request(request);
	else if (connection->state == STATE_REQ_RECEIVED)
		send_mra(connection);
	else if (connection->state == STATE_REP_SENT || connection->concluded)
		resend(connection);
}

static void receive_mra(struct connection *connection, const struct cm_message *mra)
{
	bool expected = (connection->state == STATE_REQ_SENT && mra->subject == SUBJECT_REQ) ||
			(connection->state == STATE_REP_SENT && mra->subject == SUBJECT_REP);

	if (!expected || connection->peer_is_slow)
		return;
	connection->peer_is_slow = true;
	connection->retry_ns = duration_ns(mra->sender_timeout) + connection->timewait_ns;
	enter(connection, connection->state, connection->retry_ns);
}

static void receive_rej(struct connection *connection, const struct cm_message *rej)
{
	if (connection->state == STATE_UNCLAIMED) {
		enter_closed(connection);
		return;
	}
	if (connection->state == STATE_REQ_SENT && rej->status == REJECT_INVALID_SERVICE_ID &&
	    hooks->clock_ns() < connection->asks_again_until_ns) {
		connection->retries_left = connection->retries + 1;
		enter(connection, STATE_REQ_SENT, duration_ns(LISTENER_POLL));
		return;
	}
	if (!is_connecting(connection) && connection->state != STATE_ESTABLISHED &&
	    connection->state != STATE_DREQ_SENT)
		return;
	enter_timewait(connection);
	report(connection, RDMA_CM_EVENT_REJECTED, rej->status, rej);
}

static void receive_rep(struct connection *connection, const struct cm_message *rep)
{
	uint32_t peer_qpn = rep->xrc_qpn ? rep->xrc_qpn : rep->terms.qpn;

	if (connection->state == STATE_REP_RECEIVED)
		send_mra(connection);
	else if (connection->state == STATE_ESTABLISHED || connection->concluded)
		resend(connection);
	if (connection->state != STATE_REQ_SENT)
		return;
	connection->peer_id = rep->sender_id;
	enter(connection, STATE_REP_RECEIVED, 0);
	if (end_stale_connection(&rep->source, peer_qpn)) {
		send_rej(connection, (struct cm_message){.status = REJECT_STALE_CONNECTION});
		report(connection, RDMA_CM_EVENT_REJECTED, REJECT_STALE_CONNECTION, NULL);
		return;
	}
	note_peer_qpn(connection, peer_qpn);
	report(connection, RDMA_CM_EVENT_CONNECT_RESPONSE, 0, rep);
}

static void receive_rtu(struct connection *connection, const struct cm_message *rtu)
{
	if (connection->state != STATE_REP_SENT)
		return;
	enter(connection, STATE_ESTABLISHED, 0);
	report(connection, RDMA_CM_EVENT_ESTABLISHED, 0, rtu);
}

static void receive_dreq(struct connection *connection, const struct cm_message *dreq)
{
	enum connection_state state = connection->state;

	if (dreq->terms.qpn != connection->qpn)
		return;
	if (state == STATE_TIMEWAIT || state == STATE_CLOSED)
		reply_to(dreq, CM_DREP, 0);
	if (state < STATE_REP_SENT || state > STATE_DREQ_SENT)
		return;
	connection->transaction = dreq->transaction;
	if (state == STATE_DREQ_SENT)
		send_drep(connection);
	else
		enter(connection, STATE_DREQ_RECEIVED, duration_ns(DREQ_GRACE));
	report_disconnected(connection, 0, dreq);
}

static void receive_drep(struct connection *connection, const struct cm_message *drep)
{
	if (connection->state != STATE_DREQ_SENT)
		return;
	enter_timewait(connection);
	report_disconnected(connection, 0, drep);
}

static void receive_sidr_rep(struct connection *connection, const struct cm_message *rep)
{
	if (connection->state != STATE_SIDR_SENT)
		return;
	report(connection, rep->status ? RDMA_CM_EVENT_UNREACHABLE : RDMA_CM_EVENT_ESTABLISHED, rep->status,
	       rep);
	enter_closed(connection);
}

/* The connection that a message belongs to, which must come from that connection's peer. */
static struct connection *addressee(const struct cm_message *message)
{
	struct connection *connection =
		message->kind == CM_REJ && !message->receiver_id
			? connection_by_peer(&message->source, PEER_ID, message->sender_id)
			: connection_by_id(message->receiver_id);

	if (!connection || !gid_equal(&connection->peer_gid, &message->source) ||
	    (connection->peer_id && connection->peer_id != message->sender_id))
		return NULL;
	return connection;
}

bool connections_receive(const union ibv_gid *source, const union ibv_gid *destination, const uint8_t *mad,
			 size_t length)
{
	static void (*const receivers[])(struct connection *, const struct cm_message *) = {
		[CM_MRA] = receive_mra,           [CM_REJ] = receive_rej,   [CM_REP] = receive_rep,
		[CM_RTU] = receive_rtu,           [CM_DREQ] = receive_dreq, [CM_DREP] = receive_drep,
		[CM_SIDR_REP] = receive_sidr_rep,
	};
	struct cm_message message;
	struct connection *connection;

	if (!mad_unpack(mad, length, source, destination, &message))
		return false;
	if (message.kind == CM_REQ || message.kind == CM_SIDR_REQ)
		receive_request(&message);
	else if ((connection = addressee(&message)))
		receivers[message.kind](connection, &message);
	else if (message.kind == CM_DREQ)
		reply_to(&message, CM_DREP, 0);
	return true;
}

static void give_up(struct connection *connection)
{
	if (connection->state == STATE_DREQ_SENT) {
		enter_timewait(connection);
		report_disconnected(connection, -ETIMEDOUT, NULL);
		return;
	}
	report(connection, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT, NULL);
	if (is_connecting(connection))
		send_rej(connection, (struct cm_message){.status = REJECT_TIMEOUT});
	else
		enter_closed(connection);
}

static void expire(struct connection *connection)
{
	struct cm_message request;

	if (connection->state == STATE_UNCLAIMED) {
		if (mad_unpack(connection->last_sent, MAD_BYTES, &connection->peer_gid, &connection->gid,
			       &request))
			seek_owner(connection, &request);
	} else if (connection->state == STATE_TIMEWAIT) {
		if (connection->disconnected)
			report(connection, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0, NULL);
		enter_closed(connection);
	} else if (connection->state == STATE_DREQ_RECEIVED) {
		send_drep(connection);
	} else if (connection->retries_left) {
		connection->retries_left--;
		enter(connection, connection->state, connection->retry_ns);
		resend(connection);
	} else {
		give_up(connection);
	}
}

uint64_t connections_tick(void)
{
	return connection_run_timers(hooks->clock_ns(), expire);
}

struct connection *connection_request(void *owner, const struct cm_message *request)
{
	struct connection *connection = connection_new(&request->source, &request->destination);
	struct cm_message message = *request;

	if (!connection)
		return NULL;
	message.pkey = DEFAULT_PKEY;
	message.sender_timeout = message.receiver_timeout = ANSWER_TIMEOUT;
	message.retries = RETRIES;
	connection->owner = owner;
	connection->qpn = message.terms.qpn;
	connection->transaction = connection->id;
	set_times(connection, &message, ANSWER_TIMEOUT);
	ask(connection, message, message.kind == CM_REQ ? STATE_REQ_SENT : STATE_SIDR_SENT);
	return connection;
}

void connection_expect_listener(struct connection *connection)
{
	connection->asks_again_until_ns = hooks->clock_ns() + LISTENER_POLLS * duration_ns(LISTENER_POLL);
}

void connection_adopt(struct connection *connection, void *owner)
{
	connection->owner = owner;
}

uint32_t connection_id(const struct connection *connection)
{
	return connection->id;
}

bool connection_answer(struct connection *connection, const struct cm_message *answer)
{
	if (answer->kind == CM_REP && connection->state == STATE_REQ_RECEIVED) {
		connection->qpn = connection->xrc_target ? answer->xrc_qpn : answer->terms.qpn;
		ask(connection, *answer, STATE_REP_SENT);
	} else if (answer->kind == CM_RTU && connection->state == STATE_REP_RECEIVED) {
		enter(connection, STATE_ESTABLISHED, 0);
		send_message(connection, *answer);
	} else if (answer->kind == CM_REJ && is_connecting(connection)) {
		send_rej(connection, *answer);
	} else if (answer->kind == CM_SIDR_REP && connection->state == STATE_SIDR_RECEIVED) {
		conclude(connection, *answer);
	} else {
		return false;
	}
	return true;
}

bool connection_awaits_rtu(const struct connection *connection)
{
	return connection->state == STATE_REP_SENT;
}

int connection_assume_established(struct connection *connection)
{
	if (connection->state != STATE_REP_SENT)
		return connection->state == STATE_ESTABLISHED ? EISCONN : EINVAL;
	receive_rtu(connection, NULL);
	return 0;
}

void connection_disconnect(struct connection *connection)
{
	if (connection->state == STATE_ESTABLISHED)
		send_dreq(connection);
	else if (connection->state == STATE_DREQ_RECEIVED)
		send_drep(connection);
}

void connection_release(struct connection *connection)
{
	enum connection_state state = connection->state;

	connection->owner = NULL;
	if (state == STATE_CLOSED || state == STATE_SIDR_SENT)
		enter_closed(connection);
	else if (state == STATE_SIDR_RECEIVED)
		connection_answer(connection,
				  &(struct cm_message){.kind = CM_SIDR_REP, .status = SIDR_REJECTED});
	else if (state == STATE_REQ_SENT)
		send_rej(connection, (struct cm_message){.status = REJECT_TIMEOUT});
	else if (is_connecting(connection))
		send_rej(connection, (struct cm_message){.status = REJECT_BY_CONSUMER});
	else if (state == STATE_ESTABLISHED && connection->xrc_target)
		enter_timewait(connection); /* such a QP serves on after the program that connected it */
	else
		connection_disconnect(connection);
}
