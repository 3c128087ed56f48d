/* The life of a connection through librdmacm: its events, parameters, private data and ends. */
#include <infiniband/ib.h>

#include "support/cm.h"

enum { REJECT_TIMEOUT = 4, NO_LISTENER = 8, REJECT_BY_CONSUMER = 28 };
enum { REQUEST_ROOM = 56, REPLY_ROOM = 196, REJECT_ROOM = 148 };

static struct rdma_cm_id *listener(void)
{
	return cm_listener(RDMA_PS_TCP, LOCALHOST, CM_PORT);
}

static struct rdma_cm_id *client(void)
{
	return cm_routed(NULL, RDMA_PS_TCP, at(LOCALHOST, CM_PORT));
}

static const uint8_t *some_data(void)
{
	uint8_t *data = private_memory(256);

	pattern_fill(data, 256, PATTERN(2));
	return data;
}

static void expect_data_of(struct event event, size_t length, size_t room)
{
	assert_int_equal(event.length, room);
	pattern_check(event.data, length, PATTERN(2));
	pattern_check(event.data + length, room - length, ZEROS);
}

static const struct {
	const char *listen, *connect, *reached;
} routes[] = {
	{LOCALHOST, LOCALHOST, LOCALHOST},
	{"0.0.0.0", LOCALHOST, LOCALHOST},
	{"0.0.0.0", "0.0.0.0", LOCALHOST},
	{"127.0.1.1", "127.0.1.1", "127.0.1.1"},
	{"::1", "::1", "::1"},
	{"::", "::1", "::1"},
	{"::", "::", "::1"},
	{"::", LOCALHOST, LOCALHOST},
};

static bool host_has(const char *host)
{
	struct sockaddr *address = at(host, 0);

	return !bind(socket(address->sa_family, SOCK_DGRAM, 0), address, sizeof(struct sockaddr_in6));
}

TEST_ROWS(a_connection_carries_data_and_ends_at_both_sides, routes)
{
	if (!host_has(row->reached))
		return;

	struct cm_pair p =
		cm_connect(cm_listener(RDMA_PS_TCP, row->listen, CM_PORT), at(row->connect, CM_PORT));

	assert_string_equal(host_of(rdma_get_local_addr(p.server)), row->reached);
	assert_string_equal(host_of(rdma_get_peer_addr(p.server)), host_of(rdma_get_local_addr(p.client)));
	assert_int_equal(port_of(rdma_get_local_addr(p.server)), CM_PORT);
	assert_int_equal(rdma_get_dst_port(p.server), rdma_get_src_port(p.client));
	cm_exchange(p.client, p.server, NULL);
	cm_exchange(p.server, p.client, NULL);

	assert_ok(rdma_disconnect(p.client));
	assert_ptr_equal(expect_cm_event(p.server->channel, DISCONNECTED).cm.id, p.server);
	assert_ok(rdma_disconnect(p.server));
	expect_cm_event(p.client->channel, DISCONNECTED);
}

TEST(a_silent_peer_is_answered_for_and_both_ends_leave_timewait)
{
	struct cm_pair p = cm_connect(listener(), at(LOCALHOST, CM_PORT));

	assert_ok(rdma_disconnect(p.server));
	expect_cm_event(p.client->channel, DISCONNECTED);
	expect_cm_event(p.server->channel, DISCONNECTED);
	expect_cm_event(p.client->channel, TIMEWAIT_EXIT);
	expect_cm_event(p.server->channel, TIMEWAIT_EXIT);
	assert_ok(rdma_disconnect(p.client));
	expect_no_cm_event(p.client->channel);
}

TEST(both_ends_may_disconnect_at_once)
{
	struct cm_pair p = cm_connect(listener(), at(LOCALHOST, CM_PORT));

	assert_ok(rdma_disconnect(p.server));
	assert_ok(rdma_disconnect(p.client));
	expect_cm_event(p.client->channel, DISCONNECTED);
	expect_cm_event(p.server->channel, DISCONNECTED);
}

static const size_t shortfalls[] = {0, 1, REQUEST_ROOM};

TEST_ROWS(private_data_fills_its_room_and_no_more, shortfalls)
{
	struct rdma_cm_id *l = listener(), *c = client(), *refused = client();
	const uint8_t *data = some_data();

	expect_refused(
		rdma_connect(c, PARAMETERS(.private_data = data, .private_data_len = REQUEST_ROOM + 1)),
		EINVAL);
	assert_ok(rdma_connect(c, PARAMETERS(.private_data = data, .private_data_len = REQUEST_ROOM - *row)));

	struct event request = expect_cm_event(l->channel, CONNECT_REQUEST);
	struct rdma_cm_id *s = request.cm.id;

	expect_data_of(request, REQUEST_ROOM - *row, REQUEST_ROOM);
	expect_refused(rdma_accept(s, PARAMETERS(.private_data = data, .private_data_len = REPLY_ROOM + 1)),
		       EINVAL);
	assert_ok(rdma_accept(s, PARAMETERS(.private_data = data, .private_data_len = REPLY_ROOM - *row)));
	expect_data_of(expect_cm_event(c->channel, CONNECT_RESPONSE), REPLY_ROOM - *row, REPLY_ROOM);

	s = cm_request(refused, l);
	expect_refused(rdma_reject(s, data, REJECT_ROOM + 1), EINVAL);
	assert_ok(rdma_reject(s, data, REJECT_ROOM - *row));
	expect_data_of(expect_cm_failure(refused->channel, REJECTED, REJECT_BY_CONSUMER), REJECT_ROOM - *row,
		       REJECT_ROOM);
}

static struct ibv_qp_attr attributes(struct rdma_cm_id *id, enum ibv_qp_state state, int expected_mask)
{
	struct ibv_qp_attr attr = {.qp_state = state};
	int mask;

	assert_ok(rdma_init_qp_attr(id, &attr, &mask));
	assert_int_equal(mask, IBV_QP_STATE | expected_mask);
	return attr;
}

enum {
	FOR_INIT = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
	FOR_RTR = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
		  IBV_QP_MIN_RNR_TIMER,
	FOR_RTS = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		  IBV_QP_MAX_QP_RD_ATOMIC,
};

TEST(a_program_with_its_own_qp_gets_the_agreed_attributes)
{
	struct rdma_cm_id *l = listener(), *c = cm_id(NULL, RDMA_PS_TCP);
	struct ibv_qp_attr early = {.qp_state = IBV_QPS_RTR};

	assert_ok(rdma_set_option(c, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(uint8_t){0x68}, 1));
	assert_ok(rdma_set_option(c, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &(uint8_t){9}, 1));
	assert_ok(rdma_resolve_addr(c, NULL, at(LOCALHOST, CM_PORT), PATIENCE_MS));
	expect_cm_event(c->channel, ADDR_RESOLVED);
	assert_ok(rdma_resolve_route(c, PATIENCE_MS));
	expect_cm_event(c->channel, ROUTE_RESOLVED);
	assert_int_equal(attributes(c, IBV_QPS_INIT, FOR_INIT).qp_access_flags, 0);
	assert_ok(rdma_connect(c, PARAMETERS(.responder_resources = 3, .initiator_depth = 5,
					     .retry_count = 10, .rnr_retry_count = 2, .srq = 1)));
	expect_refused(rdma_init_qp_attr(c, &early, &(int){0}), EINVAL);

	struct event request = expect_cm_event(l->channel, CONNECT_REQUEST);
	struct rdma_conn_param asked = request.cm.param.conn;
	struct rdma_cm_id *s = request.cm.id;

	assert_true(asked.qp_num == 0x123 && asked.responder_resources == 5 && asked.initiator_depth == 3);
	assert_true(asked.retry_count == 7 && asked.rnr_retry_count == 2 && asked.srq == 1);
	assert_int_equal(attributes(s, IBV_QPS_INIT, FOR_INIT).qp_access_flags, REMOTE_ACCESS);
	assert_ok(
		rdma_accept(s, PARAMETERS(.qp_num = 0x456, .responder_resources = 4, .rnr_retry_count = 6)));
	assert_int_equal(expect_cm_event(c->channel, CONNECT_RESPONSE).cm.param.conn.initiator_depth, 4);

	struct ibv_qp_attr c_rtr = attributes(c, IBV_QPS_RTR, FOR_RTR),
			   c_rts = attributes(c, IBV_QPS_RTS, FOR_RTS);
	struct ibv_qp_attr s_rtr = attributes(s, IBV_QPS_RTR, FOR_RTR),
			   s_rts = attributes(s, IBV_QPS_RTS, FOR_RTS);

	assert_true(c_rtr.dest_qp_num == 0x456 && s_rtr.dest_qp_num == 0x123);
	assert_true(c_rtr.rq_psn == s_rts.sq_psn && s_rtr.rq_psn == c_rts.sq_psn);
	assert_true(c_rts.max_rd_atomic == 4 && s_rtr.max_dest_rd_atomic == 4 &&
		    c_rtr.max_dest_rd_atomic == 0);
	assert_true(c_rts.rnr_retry == 6 && s_rts.rnr_retry == 2 && c_rts.timeout == 9 && s_rts.timeout == 9);
	assert_true(c_rtr.ah_attr.grh.traffic_class == 0x68 && s_rtr.ah_attr.grh.traffic_class == 0x68);
	assert_int_equal(attributes(c, IBV_QPS_INIT, FOR_INIT).qp_access_flags, IBV_ACCESS_REMOTE_WRITE);

	expect_no_cm_event(l->channel);
	assert_ok(rdma_establish(c));
	expect_cm_event(l->channel, ESTABLISHED);
	expect_refused(rdma_establish(c), EINVAL);
}

TEST(data_before_the_rtu_may_establish_a_connection)
{
	struct rdma_cm_id *l = listener(), *c = client(), *s = cm_request(c, l);

	expect_refused(rdma_notify(s, IBV_EVENT_COMM_EST), EINVAL);
	assert_ok(rdma_accept(s, PARAMETERS()));
	assert_ok(rdma_notify(s, IBV_EVENT_COMM_EST));
	expect_cm_event(l->channel, ESTABLISHED);
	assert_true(rdma_notify(s, IBV_EVENT_COMM_EST) == -1 && errno == EISCONN);
	expect_cm_event(c->channel, CONNECT_RESPONSE);
	assert_ok(rdma_establish(c));
	expect_no_cm_event(l->channel);
}

static const struct {
	enum rdma_port_space space;
	const char *host;
	uint16_t port;
	const char *hint;
} near_misses[] = {
	{RDMA_PS_TCP, LOCALHOST, CM_PORT - 1, "a listener exists on port 7470"},
	{RDMA_PS_TCP, "127.0.0.2", CM_PORT, "takes only 127.0.0.2:7471"},
	{RDMA_PS_UDP, LOCALHOST, CM_PORT, "RDMA_PS_UDP"},
};

TEST_ROWS(a_refusal_names_the_listener_that_was_meant, near_misses)
{
	struct rdma_cm_id *c = client();

	cm_listener(RDMA_PS_TCP, LOCALHOST, CM_PORT + 100);
	cm_listener(row->space, row->host, row->port);
	assert_ok(rdma_connect(c, PARAMETERS()));
	expect_cm_failure(c->channel, REJECTED, NO_LISTENER);
	expect_reason("nobody listens on 127.0.0.1:7471", row->hint);
}

TEST(a_bound_id_does_not_yet_listen)
{
	struct rdma_cm_id *c = client();

	assert_ok(rdma_bind_addr(cm_id(NULL, RDMA_PS_TCP), at(LOCALHOST, CM_PORT)));
	assert_ok(rdma_connect(c, PARAMETERS()));
	expect_cm_failure(c->channel, REJECTED, NO_LISTENER);
	expect_reason("has not called rdma_listen");
}

TEST(destroying_an_id_rejects_what_it_has_not_finished)
{
	struct rdma_cm_id *l = listener(), *unanswered = client(), *unread = client(), *undecided = client();
	struct rdma_cm_id *s = cm_request(undecided, l);

	assert_ok(rdma_accept(s, PARAMETERS()));
	expect_cm_event(undecided->channel, CONNECT_RESPONSE);
	assert_ok(rdma_destroy_id(undecided));
	expect_cm_failure(l->channel, REJECTED, REJECT_BY_CONSUMER);

	assert_ok(rdma_destroy_id(cm_request(unanswered, l)));
	expect_cm_failure(unanswered->channel, REJECTED, REJECT_BY_CONSUMER);

	assert_ok(rdma_connect(unread, PARAMETERS()));
	assert_true(readable_within(s->channel->fd, PATIENCE_MS));
	assert_ok(rdma_destroy_id(l));
	expect_cm_failure(unread->channel, REJECTED, REJECT_BY_CONSUMER);
	expect_no_cm_event(s->channel);
}

TEST(a_withdrawn_request_cannot_be_accepted)
{
	struct rdma_cm_id *l = listener(), *c = client(), *s = cm_request(c, l);

	assert_ok(rdma_destroy_id(c));
	expect_no_cm_event(l->channel);
	assert_true(rdma_accept(s, PARAMETERS()) == -1 && errno == EINVAL);
	expect_reason("withdrawn");
}

TEST(connections_outlive_their_listener)
{
	struct cm_pair p = cm_connect(listener(), at(LOCALHOST, CM_PORT));
	struct rdma_event_channel *channel = p.client->channel;

	assert_ok(rdma_destroy_id(p.listener));
	listener();
	cm_exchange(p.client, p.server, NULL);
	rdma_destroy_qp(p.server);
	assert_ok(rdma_destroy_id(p.server));
	expect_cm_event(channel, DISCONNECTED);
}

TEST(steps_out_of_order_are_refused)
{
	struct rdma_cm_id *l = listener(), *bound = cm_id(NULL, RDMA_PS_TCP), *routed = client();

	assert_ok(rdma_bind_addr(bound, at(LOCALHOST, 0)));
	expect_refused(rdma_bind_addr(bound, at(LOCALHOST, 0)), EINVAL);
	expect_refused(rdma_resolve_route(bound, PATIENCE_MS), EINVAL);
	expect_refused(rdma_connect(bound, PARAMETERS()), EINVAL);
	expect_refused(rdma_listen(l, 1), EINVAL);
	expect_refused(rdma_listen(routed, 1), EINVAL);
	expect_refused(rdma_accept(routed, PARAMETERS()), EINVAL);
	expect_refused(rdma_reject(routed, NULL, 0), EINVAL);
	expect_refused(rdma_disconnect(routed), EINVAL);
	expect_refused(rdma_resolve_addr(routed, NULL, at(LOCALHOST, CM_PORT), PATIENCE_MS), EINVAL);
}

static struct rdma_cm_id *synchronous_id(int flags, enum ibv_qp_type type)
{
	struct rdma_addrinfo hints = {.ai_flags = flags, .ai_port_space = RDMA_PS_IB, .ai_qp_type = type},
			     *found;
	struct ibv_qp_init_attr attr = {.cap = {4, 4, 1, 1, 0}, .sq_sig_all = true};
	struct rdma_cm_id *id;

	assert_ok(rdma_getaddrinfo(LOCALHOST, "7471", &hints, &found));
	assert_ok(rdma_create_ep(&id, found, NULL, &attr));
	rdma_freeaddrinfo(found);
	return id;
}

static void *accept_one(void *listening)
{
	struct rdma_cm_id *id;

	assert_ok(rdma_get_request(listening, &id));
	assert_ok(rdma_accept(id, NULL));
	return id;
}

static const enum ibv_qp_type connected_types[] = {IBV_QPT_RC, IBV_QPT_UC};

TEST_ROWS(synchronous_ids_wait_for_each_step, connected_types)
{
	struct rdma_cm_id *l = synchronous_id(RAI_PASSIVE, *row), *c = synchronous_id(0, *row);
	enum ibv_qp_type other_type = *row == IBV_QPT_RC ? IBV_QPT_UC : IBV_QPT_RC;

	expect_refused(rdma_connect(synchronous_id(0, *row), NULL), ECONNREFUSED);
	assert_ok(rdma_listen(l, 1));
	expect_refused(rdma_connect(synchronous_id(0, other_type), NULL), ECONNREFUSED);

	pthread_t acceptor = thread_start(accept_one, l);

	assert_ok(rdma_connect(c, NULL));
	cm_exchange(c, thread_join(acceptor), NULL);
}

TEST(gids_serve_as_addresses_with_room_for_more_private_data)
{
	enum { ROOM = 92 };
	struct sockaddr_ib address = {.sib_family = AF_IB,
				      .sib_sid = htobe64(RDMA_IB_IP_PS_TCP | CM_PORT),
				      .sib_sid_mask = UINT64_MAX};
	struct rdma_cm_id *l = cm_id(NULL, RDMA_PS_IB);

	assert_ok(ibv_query_gid(open_device(), PORT, 0, (union ibv_gid *)&address.sib_addr));
	assert_ok(rdma_bind_addr(l, (struct sockaddr *)&address));
	assert_ok(rdma_listen(l, 1));

	struct rdma_cm_id *c = cm_routed(NULL, RDMA_PS_IB, (struct sockaddr *)&address);

	assert_ok(rdma_connect(c, PARAMETERS(.private_data = some_data(), .private_data_len = ROOM)));

	struct event request = expect_cm_event(l->channel, CONNECT_REQUEST);

	expect_data_of(request, ROOM, ROOM);
	assert_int_equal(rdma_get_peer_addr(request.cm.id)->sa_family, AF_IB);
	assert_ok(rdma_migrate_id(request.cm.id, c->channel));

	struct cm_pair p = cm_connect(l, (struct sockaddr *)&address);

	cm_exchange(p.client, p.server, NULL);
}
