/* What the device says about itself, the probes that clients make, and which objects hold which. */
#include <arpa/inet.h>

#include "support/test.h"

TEST(there_is_one_device_and_its_address_stays_fixed)
{
	int count = 0;
	struct ibv_device **devices = must(ibv_get_device_list(&count));
	struct ibv_device *device = devices[0];

	assert_int_equal(count, 1);
	assert_null(devices[1]);
	assert_string_equal(ibv_get_device_name(device), "verbena0");
	assert_int_equal(device->node_type, IBV_NODE_CA);
	assert_int_equal(device->transport_type, IBV_TRANSPORT_IB);
	ibv_free_device_list(devices);
	assert_ptr_equal(open_device()->device, device);
}

TEST(both_device_queries_agree_and_offer_what_clients_need)
{
	const unsigned int flags = IBV_DEVICE_XRC | IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_MEM_WINDOW;
	struct ibv_context *context = open_device();
	struct ibv_device_attr_ex extended;
	struct ibv_device_attr attr;

	memset(&attr, 0, sizeof(attr));
	assert_ok(ibv_query_device(context, &attr));
	assert_ok(ibv_query_device_ex(context, NULL, &extended));
	assert_memory_equal(&attr, &extended.orig_attr, offsetof(struct ibv_device_attr, phys_port_cnt));
	assert_int_not_equal(attr.node_guid, 0);
	assert_int_equal(attr.node_guid, ibv_get_device_guid(context->device));
	assert_int_equal(attr.phys_port_cnt, 1);
	assert_int_equal(attr.atomic_cap, IBV_ATOMIC_HCA);
	assert_int_equal(attr.device_cap_flags & flags, flags);
	assert_in_range(attr.max_qp_rd_atom, 16, 254);
	assert_in_range(attr.max_qp_init_rd_atom, 16, 254);
	assert_int_not_equal(extended.hca_core_clock, 0);
	assert_int_not_equal(extended.completion_timestamp_mask, 0);
	assert_true(context->num_comp_vectors > 0);
}

TEST(the_port_is_active_roce)
{
	struct ibv_context *context = open_device();
	struct ibv_port_attr port;

	assert_ok(ibv_query_port(context, PORT, &port));
	assert_int_equal(port.state, IBV_PORT_ACTIVE);
	assert_int_equal(port.link_layer, IBV_LINK_LAYER_ETHERNET);
	assert_int_equal(port.active_mtu, IBV_MTU_4096);
	assert_int_equal(port.max_mtu, IBV_MTU_4096);
	assert_int_equal(port.lid, 0);
	assert_true(port.flags & IBV_QPF_GRH_REQUIRED);
	assert_true(port.max_msg_sz >= 2 * GIB);
	expect_refused(ibv_query_port(context, 0, &port), EINVAL);
	expect_refused(ibv_query_port(context, 2, &port), EINVAL);
}

TEST(the_exported_port_query_writes_only_the_old_structure)
{
	enum { OLD_BYTES = 48 };
	uint64_t words[16];

	pattern_fill(words, sizeof(words), PATTERN(1));
	assert_ok((ibv_query_port)(open_device(), PORT, (struct _compat_ibv_port_attr *)words));
	pattern_check((char *)words + OLD_BYTES, sizeof(words) - OLD_BYTES, PATTERN(1) + OLD_BYTES);
}

TEST(the_three_gid_queries_agree_and_empty_slots_are_no_errors)
{
	struct ibv_context *context = open_device();
	struct ibv_gid_entry table[256];
	ssize_t count = ibv_query_gid_table(context, table, COUNT(table), 0);
	struct ibv_port_attr port;
	ssize_t filled = 0;
	union ibv_gid gid;

	assert_ok(ibv_query_port(context, PORT, &port));
	for (int index = 0; index < port.gid_tbl_len; index++) {
		struct ibv_gid_entry entry;
		int result = ibv_query_gid_ex(context, PORT, (uint32_t)index, &entry, 0);

		assert_ok(ibv_query_gid(context, PORT, index, &gid));
		if (index == 0)
			assert_true(IN6_IS_ADDR_V4MAPPED((struct in6_addr *)gid.raw));
		if (!gid.global.subnet_prefix && !gid.global.interface_id) {
			assert_int_equal(result, ENODATA);
			continue;
		}
		assert_int_equal(result, 0);
		assert_memory_equal(&entry.gid, &gid, sizeof(gid));
		assert_int_equal(entry.gid_index, index);
		assert_int_equal(entry.gid_type, IBV_GID_TYPE_ROCE_V2);
		assert_int_not_equal(entry.ndev_ifindex, 0);
		assert_memory_equal(&entry, &table[filled++], sizeof(entry));
	}
	assert_int_equal(count, filled);
	assert_int_not_equal(ibv_query_gid(context, PORT, port.gid_tbl_len, &gid), 0);
	expect_new_reason();
}

TEST(the_only_partition_is_the_default_one)
{
	struct ibv_context *context = open_device();
	__be16 pkey;

	assert_ok(ibv_query_pkey(context, PORT, 0, &pkey));
	assert_int_equal(pkey, 0xffff);
	assert_int_equal(ibv_get_pkey_index(context, PORT, pkey), 0);
	assert_int_equal(ibv_get_pkey_index(context, PORT, htons(0x8001)), -1);
	forget_reasons();
	assert_int_not_equal(ibv_query_pkey(context, PORT, 999, &pkey), 0);
	expect_reason("999");
}

TEST(probes_for_missing_features_fail_in_silence)
{
	struct endpoint *ep = endpoint_open(OPTIONS());
	struct ibv_qp_init_attr_ex raw = qp_init_attr(ep);

	raw.qp_type = IBV_QPT_RAW_PACKET;
	assert_null(ibv_create_qp_ex(ep->context, &raw));
	assert_int_equal(errno, EOPNOTSUPP);
	assert_null(ibv_reg_dmabuf_mr(ep->pd, 0, 0, 0, -1, 0));
	assert_int_equal(errno, EOPNOTSUPP);
	assert_null(ibv_create_wq(ep->context, &(struct ibv_wq_init_attr){.pd = ep->pd, .cq = ep->recv_cq}));
	assert_int_equal(errno, EOPNOTSUPP);
	assert_int_equal(ibv_query_ece(ep->qp, &(struct ibv_ece){0}), EOPNOTSUPP);
}

/* libfabric finds the inline limit by doubling and halving until a creation fails. */
TEST(a_search_for_the_inline_limit_is_silent)
{
	struct endpoint *ep = endpoint_open(OPTIONS());
	uint32_t largest = 0;

	for (uint32_t bytes = 2; bytes <= 64 * KIB; bytes *= 2) {
		struct ibv_qp_init_attr_ex attr = qp_init_attr(ep);
		struct ibv_qp *qp;

		attr.cap.max_inline_data = bytes;
		qp = ibv_create_qp_ex(ep->context, &attr);
		if (!qp)
			continue;
		largest = bytes;
		assert_ok(ibv_destroy_qp(qp));
	}
	assert_int_equal(largest, 1024);
}

TEST(an_object_in_use_cannot_be_destroyed_and_goes_on_working)
{
	struct pair p = pair_open(OPTIONS(.channel = true, .srq = true));

	expect_refused(ibv_dealloc_pd(p.a->pd), EBUSY);
	expect_refused(ibv_destroy_cq(p.a->send_cq), EBUSY);
	expect_refused(ibv_destroy_cq(p.a->recv_cq), EBUSY);
	expect_refused(ibv_destroy_srq(p.a->srq), EBUSY);
	expect_refused(ibv_destroy_comp_channel(p.a->channel), EBUSY);
	expect_working(p.a, p.b);
	expect_working(p.b, p.a);
	endpoint_close(p.a);
}

TEST(each_kind_of_object_holds_its_pd)
{
	struct endpoint *ep = endpoint_open(OPTIONS());
	struct ibv_pd *pd = must(ibv_alloc_pd(ep->context));
	struct ibv_ah_attr route = route_to(ep->self.gid);
	struct ibv_qp_init_attr_ex qp_attr = qp_init_attr(ep);
	void *object;

	object = must(ibv_reg_mr(pd, ep->buffer, 1, 0));
	expect_refused(ibv_dealloc_pd(pd), EBUSY);
	assert_ok(ibv_dereg_mr(object));
	object = must(ibv_create_ah(pd, &route));
	expect_refused(ibv_dealloc_pd(pd), EBUSY);
	assert_ok(ibv_destroy_ah(object));
	object = must(ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {1, 1, 0}}));
	expect_refused(ibv_dealloc_pd(pd), EBUSY);
	assert_ok(ibv_destroy_srq(object));
	qp_attr.pd = pd;
	object = must(ibv_create_qp_ex(ep->context, &qp_attr));
	expect_refused(ibv_dealloc_pd(pd), EBUSY);
	assert_ok(ibv_destroy_qp(object));
	assert_ok(ibv_dealloc_pd(pd));
}

TEST(a_qp_needs_cqs_and_an_srq_of_its_own_context)
{
	struct endpoint *ep = endpoint_open(OPTIONS());
	struct endpoint *other = endpoint_open(OPTIONS(.srq = true));
	struct ibv_qp_init_attr_ex attrs[5];

	for (size_t i = 0; i < COUNT(attrs); i++)
		attrs[i] = qp_init_attr(ep);
	attrs[0].send_cq = NULL;
	attrs[1].recv_cq = NULL;
	attrs[2].send_cq = other->send_cq;
	attrs[3].recv_cq = other->recv_cq;
	attrs[4].srq = other->srq;
	for (size_t i = 0; i < COUNT(attrs); i++)
		expect_not_created(ibv_create_qp_ex(ep->context, &attrs[i]), EINVAL);
	endpoint_close(ep);
	endpoint_close(other);
}

TEST(closing_a_context_ends_the_objects_that_are_left_in_it)
{
	struct pair p = pair_open(IMPATIENT());

	expect_working(p.b, p.a);
	assert_ok(ibv_close_device(p.a->context));
	fill(p.b, 200, 8, PATTERN(1));
	post(p.b, IBV_WR_RDMA_WRITE, .id = 1, .offset = 200, .length = 8, .remote_offset = 200);
	expect_send_status(p.b, 1, IBV_WC_RETRY_EXC_ERR);
	expect_data(p.a, 200, 8, ZEROS);
}
