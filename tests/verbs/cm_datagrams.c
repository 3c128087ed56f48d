/* UD through librdmacm: finding a service's QP, and multicast. */
#include "support/cm.h"

enum { NO_SUCH_SERVICE = 1, REJECTED = 2, REQUEST_ROOM = 180, REPLY_ROOM = 136 };

static struct rdma_cm_id *client(void)
{
	return cm_routed(NULL, RDMA_PS_UDP, at(LOCALHOST, CM_PORT));
}

TEST(a_service_resolves_to_its_qp_with_private_data_both_ways)
{
	struct rdma_cm_id *l = cm_listener(RDMA_PS_UDP, "0.0.0.0", CM_PORT), *c = client();
	uint8_t data[256];

	pattern_fill(data, sizeof(data), PATTERN(3));
	cm_add_qp(c);
	expect_refused(
		rdma_connect(c, PARAMETERS(.private_data = data, .private_data_len = REQUEST_ROOM + 1)),
		EINVAL);
	assert_ok(rdma_connect(c, PARAMETERS(.private_data = data, .private_data_len = REQUEST_ROOM)));

	struct event request = expect_cm_event(l->channel, CONNECT_REQUEST);
	struct rdma_cm_id *s = request.cm.id;

	assert_int_equal(request.length, REQUEST_ROOM);
	pattern_check(request.data, REQUEST_ROOM, PATTERN(3));
	expect_refused(rdma_accept(s, PARAMETERS(.private_data = data, .private_data_len = REPLY_ROOM + 1)),
		       EINVAL);
	cm_add_qp(s);
	assert_ok(rdma_accept(s, PARAMETERS(.private_data = data, .private_data_len = REPLY_ROOM)));

	struct event reply = expect_cm_event(c->channel, ESTABLISHED);

	assert_int_equal(reply.length, REPLY_ROOM);
	pattern_check(reply.data, REPLY_ROOM, PATTERN(3));
	assert_int_equal(reply.cm.param.ud.qkey, RDMA_UDP_QKEY);
	cm_exchange(c, s, &reply.cm.param.ud);
	expect_no_cm_event(l->channel);
}

TEST(a_service_that_is_missing_or_refuses_is_unreachable)
{
	struct rdma_cm_id *early = client(), *refused = client(), *dropped = client();

	assert_ok(rdma_connect(early, PARAMETERS()));
	expect_cm_failure(early->channel, UNREACHABLE, NO_SUCH_SERVICE);
	expect_reason("nobody listens");

	struct rdma_cm_id *l = cm_listener(RDMA_PS_UDP, LOCALHOST, CM_PORT);

	assert_ok(rdma_reject(cm_request(refused, l), "no", 3));
	assert_string_equal(expect_cm_failure(refused->channel, UNREACHABLE, REJECTED).data, "no");
	assert_ok(rdma_destroy_id(cm_request(dropped, l)));
	expect_cm_failure(dropped->channel, UNREACHABLE, REJECTED);
}

static struct rdma_cm_id *member(struct sockaddr *group)
{
	struct rdma_cm_id *id = cm_id(NULL, RDMA_PS_UDP);

	assert_ok(rdma_resolve_addr(id, NULL, group, PATIENCE_MS));
	expect_cm_event(id->channel, ADDR_RESOLVED);
	cm_add_qp(id);
	return id;
}

TEST(a_group_carries_a_send_only_members_datagrams)
{
	struct sockaddr *group = at("239.1.2.3", 0);
	struct rdma_cm_id *sender = member(group), *receiver = member(group);
	struct rdma_cm_join_mc_attr_ex send_only = {.comp_mask = RDMA_CM_JOIN_MC_ATTR_ADDRESS |
								 RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
						    .join_flags = RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER,
						    .addr = group};

	assert_ok(rdma_join_multicast(receiver, group, group));
	assert_ptr_equal(expect_cm_event(receiver->channel, MULTICAST_JOIN).cm.param.ud.private_data, group);
	assert_ok(rdma_join_multicast_ex(sender, &send_only, NULL));

	struct event joined = expect_cm_event(sender->channel, MULTICAST_JOIN);

	assert_int_equal(joined.cm.param.ud.qp_num, 0xffffff);
	cm_exchange(sender, receiver, &joined.cm.param.ud);
	assert_ok(rdma_leave_multicast(receiver, group));
	assert_ok(rdma_leave_multicast(sender, group));
}

TEST(a_joins_event_follows_its_id_and_goes_with_the_membership)
{
	struct sockaddr *group = at("239.1.2.3", 0), *other = at("239.1.2.4", 0);
	struct rdma_cm_id *id = cm_id(NULL, RDMA_PS_UDP);
	struct rdma_event_channel *old = id->channel, *new = must(rdma_create_event_channel());

	expect_refused(rdma_join_multicast(id, group, NULL), EINVAL);
	assert_ok(rdma_bind_addr(id, at(LOCALHOST, 0)));
	expect_refused(rdma_join_multicast(id, at(LOCALHOST, 0), NULL), EINVAL);
	assert_ok(rdma_join_multicast(id, group, NULL));
	assert_ok(rdma_join_multicast(id, other, NULL));
	assert_ok(rdma_leave_multicast(id, group));
	assert_ok(rdma_migrate_id(id, new));
	expect_no_cm_event(old);
	assert_int_equal(expect_cm_event(new, MULTICAST_JOIN).cm.param.ud.ah_attr.grh.dgid.raw[15], 4);
	assert_ok(rdma_join_multicast(id, group, NULL));
	assert_ok(rdma_destroy_id(id));
	expect_no_cm_event(new);
}
