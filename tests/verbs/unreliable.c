/* UC and UD: silent drops, the SQE state, Q_Keys, address handles, and the header before a datagram. */
#include <netinet/ip.h>

#include "support/test.h"

#define UD(...) OPTIONS(.type = IBV_QPT_UD, __VA_ARGS__)

static const struct options services[] = {DEFAULTS(.type = IBV_QPT_UC), DEFAULTS(.type = IBV_QPT_UD)};

static void send_in_vain(struct pair p, const struct request *request)
{
	assert_ok(post_request(p.a, request));
	expect_send(p.a, request->id);
	expect_no_completion(p.b);
}

TEST_ROWS(a_send_that_finds_no_receive_is_dropped_and_the_next_arrives, services)
{
	struct pair p = pair_open(row);

	send_in_vain(p, &(struct request){.opcode = IBV_WR_SEND, .length = 4000});
	expect_working(p.a, p.b);
}

TEST_ROWS(sends_to_a_qp_that_is_not_there_succeed, services)
{
	struct pair p = pair_open(row);

	move_to(p.b, IBV_QPS_RESET);
	move_to(p.b, IBV_QPS_INIT);
	post_recv(p.b, .length = 100);
	send_in_vain(p, &(struct request){.opcode = IBV_WR_SEND, .length = 8});
	process_kill(p.b->peer.pid);
	post(p.a, IBV_WR_SEND, .id = 1, .length = 8);
	expect_send(p.a, 1);
}

TEST_ROWS(a_local_fault_stops_only_the_send_queue, services)
{
	struct pair p = pair_open(row);

	post(p.a, IBV_WR_SEND, .id = 1, .length = 8, .lkey = p.a->self.rkey);
	post(p.a, IBV_WR_SEND, .id = 2, .length = 8);
	expect_send_status(p.a, 1, IBV_WC_LOC_PROT_ERR);
	expect_send_status(p.a, 2, IBV_WC_WR_FLUSH_ERR);
	expect_state(p.a, IBV_QPS_SQE);
	expect_working(p.b, p.a);
	assert_ok(try_modify(p.a, (struct transition){{.qp_state = IBV_QPS_RTS}, IBV_QP_STATE}));
	expect_working(p.a, p.b);
}

TEST_ROWS(a_short_receive_fails_only_at_the_receiver, services)
{
	struct pair p = pair_open(row);
	uint32_t room = header_bytes(p.b) + 99;

	fill(p.a, 0, 100, PATTERN(1));
	post_recv(p.b, .id = 1, .length = room);
	post(p.a, IBV_WR_SEND, .id = 2, .length = 100);
	expect_send(p.a, 2);
	expect_recv_status(p.b, 1, IBV_WC_LOC_LEN_ERR);
	expect_data(p.b, room, 64, ZEROS);
	expect_state(p.a, IBV_QPS_RTS);
}

TEST(a_uc_write_with_a_bad_key_or_range_is_dropped)
{
	struct pair p = pair_open(OPTIONS(.type = IBV_QPT_UC, .bytes = 4 * KIB));

	fill(p.a, 0, 100, PATTERN(1));
	send_in_vain(p, &(struct request){.opcode = IBV_WR_RDMA_WRITE, .length = 100, .rkey = p.b->lkey});
	send_in_vain(p, &(struct request){.opcode = IBV_WR_RDMA_WRITE, .length = 100, .remote_offset = 4000});
	expect_data(p.b, 0, 4 * KIB, ZEROS);
	expect_working(p.a, p.b);
}

TEST(uc_takes_up_any_psn_at_the_start_of_a_message)
{
	struct pair p = pair_open(OPTIONS(.type = IBV_QPT_UC));

	p.a->self.psn = 12345;
	move_to(p.a, IBV_QPS_RESET);
	connect_to(p.a, p.b->self);
	expect_working(p.a, p.b);
}

TEST(a_datagram_needs_the_qkey_of_its_receiver)
{
	struct pair p = pair_open(UD());

	post_recv(p.b, .id = 1, .length = 100);
	send_in_vain(p, &(struct request){.opcode = IBV_WR_SEND, .qkey = QKEY + 1});
	assert_ok(try_modify(p.b, (struct transition){{.qkey = QKEY + 1}, IBV_QP_QKEY}));
	assert_int_equal(query_qp(p.b).qkey, QKEY + 1);
	send_in_vain(p, &(struct request){.opcode = IBV_WR_SEND});
	post(p.a, IBV_WR_SEND, .qkey = QKEY + 1);
	expect_recv(p.b, 1);
}

TEST(a_qkey_with_its_top_bit_set_stands_for_the_senders_own)
{
	struct pair p = pair_open(UD());

	post_recv(p.b, .id = 1, .length = 100);
	post(p.a, IBV_WR_SEND, .qkey = 0x80000000);
	expect_recv(p.b, 1);
}

TEST(a_datagram_does_not_enter_a_connected_qp)
{
	struct pair p = pair_open_with(UD(), OPTIONS());

	post_recv(p.b, .id = 1, .length = 100);
	send_in_vain(p, &(struct request){.opcode = IBV_WR_SEND});
}

TEST(a_datagram_ends_at_the_mtu)
{
	struct pair p = pair_open(UD());

	post_recv(p.b, .length = 8192);
	expect_rejected(p.a, try_post(p.a, IBV_WR_SEND, .length = 4097), IBV_WC_LOC_LEN_ERR);
	expect_reason("4097");
	expect_no_completion(p.b);
}

static const struct options datagram_services[] = {
	DEFAULTS(.type = IBV_QPT_UD),
	DEFAULTS(.type = IBV_QPT_UD, .srq = true),
	DEFAULTS(.type = IBV_QPT_UD, .extended = true),
};

static uint16_t ones_complement_sum(const struct iphdr *header)
{
	uint16_t words[sizeof(*header) / 2];
	uint32_t sum = 0;

	memcpy(words, header, sizeof(words));
	for (size_t i = 0; i < COUNT(words); i++)
		sum += words[i];
	sum = (sum & 0xffff) + (sum >> 16);
	return (uint16_t)(sum + (sum >> 16));
}

TEST_ROWS(a_datagram_comes_with_its_source_and_an_ipv4_header, datagram_services)
{
	enum { UDP_BTH_DETH_ICRC = 8 + 12 + 8 + 4 };
	static const uint32_t lengths[] = {0, 8, 100, 4096};
	struct pair p = pair_open_local(row);
	struct ibv_ah_attr route = route_to(p.b->self.gid);
	const struct iphdr *header = (struct iphdr *)(p.b->buffer + GRH_BYTES) - 1;

	route.grh.traffic_class = 0x68;
	route.grh.hop_limit = 9;
	p.a->ah = must(ibv_create_ah(p.a->pd, &route));
	for (size_t i = 0; i < COUNT(lengths); i++) {
		struct ibv_wc wc;

		memset(p.b->buffer, 0x66, GRH_BYTES);
		post_recv(p.b, .id = i, .length = 8192);
		post(p.a, IBV_WR_SEND, .length = lengths[i]);
		wc = expect_recv(p.b, i);
		assert_int_equal(wc.src_qp, p.a->self.qpn);
		assert_true(wc.wc_flags & IBV_WC_GRH);
		assert_int_equal(wc.sl & 7, 2); /* how UCX 1.13 tells IPv4 */
		assert_int_not_equal(p.b->buffer[0] >> 4, 6);
		assert_int_equal(header->version, 4);
		assert_int_equal(header->ihl, 5);
		assert_int_equal(header->tos, 0x68);
		assert_int_equal(header->ttl, 9);
		assert_int_equal(header->protocol, IPPROTO_UDP);
		assert_int_equal(ntohs(header->tot_len), sizeof(*header) + UDP_BTH_DETH_ICRC + lengths[i]);
		assert_memory_equal(&header->saddr, &p.a->self.gid.raw[12], 4);
		assert_memory_equal(&header->daddr, &p.b->self.gid.raw[12], 4);
		assert_int_equal(ones_complement_sum(header), 0xffff);
	}
}

TEST(over_ipv6_the_header_is_an_ipv6_header)
{
	struct pair p = pair_open_local(UD());
	struct ibv_ah_attr route = route_to((union ibv_gid){.raw[15] = 1});
	const struct ibv_grh *grh = (struct ibv_grh *)p.b->buffer;
	struct ibv_port_attr port;
	struct ibv_ah_attr reply;
	union ibv_gid gid;
	struct ibv_wc wc;

	assert_ok(ibv_query_port(p.a->context, PORT, &port));
	for (; route.grh.sgid_index < port.gid_tbl_len; route.grh.sgid_index++) {
		assert_ok(ibv_query_gid(p.a->context, PORT, route.grh.sgid_index, &gid));
		if (!memcmp(&gid, &route.grh.dgid, sizeof(gid)))
			break;
	}
	if (route.grh.sgid_index == port.gid_tbl_len)
		test_skip("the host has no address ::1");
	route.grh.traffic_class = 0x68;
	route.grh.flow_label = 0xabcde;
	p.a->ah = must(ibv_create_ah(p.a->pd, &route));
	post_recv(p.b, .id = 1, .length = 100);
	post(p.a, IBV_WR_SEND, .length = 8);
	wc = expect_recv(p.b, 1);
	assert_int_equal(ntohl(grh->version_tclass_flow), 0x668abcde);
	assert_int_equal(grh->next_hdr, IPPROTO_UDP);
	assert_memory_equal(&grh->sgid, &route.grh.dgid, sizeof(gid));
	assert_ok(ibv_init_ah_from_wc(p.b->context, PORT, &wc, (struct ibv_grh *)p.b->buffer, &reply));
	assert_int_equal(reply.grh.sgid_index, route.grh.sgid_index);
	assert_memory_equal(&reply.grh.dgid, &route.grh.dgid, sizeof(gid));
}

TEST(a_completion_is_enough_to_answer_its_sender)
{
	struct endpoint *clients[] = {endpoint_open_remote(UD()), endpoint_open_remote(UD())};
	struct endpoint *server = endpoint_open(UD());

	bring_up(server, IBV_QPS_RTS);
	for (size_t i = 0; i < COUNT(clients); i++) {
		struct ibv_wc wc;

		connect_to(clients[i], server->self);
		post_recv(server, .id = 1, .length = 100);
		post(clients[i], IBV_WR_SEND);
		expect_send(clients[i], 0);
		wc = expect_recv(server, 1);
		server->ah = must(ibv_create_ah_from_wc(server->pd, &wc, (void *)server->buffer, PORT));
		server->target.qpn = wc.src_qp;
		expect_working(server, clients[i]);
	}
}

TEST(an_address_handle_needs_a_grh_a_source_gid_and_the_port)
{
	struct endpoint *ep = endpoint_open(UD());
	struct ibv_ah_attr routes[] = {route_to(ep->self.gid), route_to(ep->self.gid),
				       route_to(ep->self.gid)};
	static const char *const words[] = {"is_global", "255", "port"};

	routes[0].is_global = 0;
	routes[1].grh.sgid_index = 255;
	routes[2].port_num = 2;
	for (size_t i = 0; i < COUNT(routes); i++) {
		expect_not_created(ibv_create_ah(ep->pd, &routes[i]), EINVAL);
		expect_reason(words[i]);
	}
}

TEST(a_datagram_needs_an_address_handle)
{
	struct pair p = pair_open(UD());

	p.a->ah = NULL;
	expect_refused(try_post(p.a, IBV_WR_SEND), EINVAL);
}
