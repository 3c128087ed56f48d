/* Multicast groups of UD QPs. */
#include "support/test.h"

#define UD OPTIONS(.type = IBV_QPT_UD)

enum { MULTICAST_QPN = 0xffffff };

static const union ibv_gid groups[] = {
	{.raw = {[10] = 0xff, 0xff, 239, 1, 1, 1}},
	{.raw = {0xff, 0x0e, [10] = 0xff, 0xff, 239, 1, 1, 2}},
};

static void attach_here(struct endpoint *ep, void *group)
{
	assert_ok(ibv_attach_mcast(ep->qp, group, 0));
}

static struct endpoint *join(struct endpoint *ep, union ibv_gid group)
{
	connect_to(ep, (struct address){.gid = group, .qpn = MULTICAST_QPN});
	endpoint_call(ep, attach_here, &group, sizeof(group));
	for (int i = 0; i < 4; i++)
		post_recv(ep, .id = 1, .offset = KIB, .length = KIB);
	return ep;
}

static void send_to_group(struct endpoint *sender, uint64_t pattern)
{
	fill(sender, 0, 100, pattern);
	post(sender, IBV_WR_SEND, .length = 100);
	expect_send(sender, 0);
}

static void expect_one_copy(struct endpoint *member, const struct endpoint *sender, uint64_t pattern)
{
	assert_int_equal(expect_recv(member, 1).src_qp, sender->self.qpn);
	expect_data(member, KIB + GRH_BYTES, 100, pattern);
	expect_no_completion(member);
}

TEST_ROWS(each_member_gets_one_copy_and_other_groups_none, groups)
{
	struct endpoint *members[] = {join(endpoint_open_remote(UD), *row),
				      join(endpoint_open_remote(UD), *row), join(endpoint_open(UD), *row)};
	struct endpoint *outsider = join(endpoint_open(UD), groups[row == groups]);

	assert_ok(ibv_attach_mcast(members[2]->qp, row, 0));
	send_to_group(members[0], PATTERN(1));
	for (size_t i = 0; i < COUNT(members); i++)
		expect_one_copy(members[i], members[0], PATTERN(1));
	expect_no_completion(outsider);
}

TEST(a_member_that_has_left_or_died_gets_nothing_and_holds_nobody_up)
{
	struct endpoint *dead = join(endpoint_open_remote(UD), groups[0]);
	struct endpoint *gone = join(endpoint_open(UD), groups[0]);
	struct endpoint *stays = join(endpoint_open(UD), groups[0]);

	process_kill(dead->peer.pid);
	assert_ok(ibv_detach_mcast(gone->qp, &groups[0], 0));
	send_to_group(gone, PATTERN(1));
	expect_one_copy(stays, gone, PATTERN(1));
	expect_no_completion(gone);
}

TEST(a_qp_can_refuse_its_own_multicasts)
{
	struct endpoint *other = join(endpoint_open(UD), groups[0]);
	struct endpoint *ep = endpoint_open(UD);
	struct ibv_qp_init_attr_ex attr = qp_init_attr(ep);

	attr.comp_mask |= IBV_QP_INIT_ATTR_CREATE_FLAGS;
	attr.create_flags = IBV_QP_CREATE_BLOCK_SELF_MCAST_LB;
	ep->qp = must(ibv_create_qp_ex(ep->context, &attr));
	ep->self.qpn = ep->qp->qp_num;
	send_to_group(join(ep, groups[0]), PATTERN(1));
	expect_one_copy(other, ep, PATTERN(1));
	expect_no_completion(ep);
}

TEST(a_member_must_leave_before_it_is_destroyed)
{
	struct endpoint *ep = join(endpoint_open(UD), groups[0]);

	expect_refused(ibv_destroy_qp(ep->qp), EBUSY);
	expect_refused(ibv_detach_mcast(ep->qp, &groups[1], 0), EINVAL);
	assert_ok(ibv_detach_mcast(ep->qp, &groups[0], 0));
	expect_refused(ibv_detach_mcast(ep->qp, &groups[0], 0), EINVAL);
	endpoint_close(ep);
}

TEST(only_ud_qps_join_and_only_multicast_gids_are_groups)
{
	struct endpoint *connected = endpoint_open(OPTIONS());
	struct endpoint *ep = endpoint_open(UD);

	expect_refused(ibv_attach_mcast(connected->qp, &groups[0], 0), EINVAL);
	expect_refused(ibv_attach_mcast(ep->qp, &ep->self.gid, 0), EINVAL);
}
