/* What only a network has: other hosts, strangers, and programs that have not asked to be reached. */
#include <fcntl.h>
#include <netinet/ip.h>
#include <sched.h>

#include "support/cm.h"
#include "support/fabric.h"
#include "support/status.h"

#define ON_ETHERNET(...) OPTIONS(.mtu = IBV_MTU_1024, __VA_ARGS__)
#define HASTY(...) ON_ETHERNET(.timeout = TIMEOUT_4_MS, .retry_cnt = 1, __VA_ARGS__)

enum host { HERE, THERE, HOSTS };

static int namespaces[HOSTS];

static void ip(const char *arguments)
{
	assert_ok(system(text("PATH=$PATH:/usr/sbin:/sbin ip %s", arguments))); // NOLINT(cert-env33-c)
}

/* Whatever opens the device next is on this host. A process can use only one. */
static void go_to(enum host host, const char *netdev)
{
	assert_ok(setns(namespaces[host], CLONE_NEWNET));
	assert_ok(setenv("VERBENA_NETDEV", netdev, 1));
}

/* Host n has 192.0.2.(n + 1), and 192.0.2.(n + 11) too. */
static void make_hosts(void)
{
	for (enum host host = HERE; host < HOSTS; host++) {
		enter_namespaces(CLONE_NEWNET);
		namespaces[host] = open("/proc/self/ns/net", O_RDONLY);
	}
	ip(text("link add eth0 type veth peer name eth0 netns /proc/self/fd/%d", namespaces[HERE]));
	for (enum host host = HERE; host < HOSTS; host++) {
		go_to(host, "none");
		ip(text("address add 192.0.2.%d/24 dev eth0", host + 1));
		ip(text("address add 192.0.2.%d/24 dev eth0", host + 11));
		ip("link set eth0 up");
	}
}

static struct endpoint *open_on(enum host host, const char *netdev, const struct options *options)
{
	go_to(host, netdev);
	return endpoint_open_remote(options);
}

static struct pair pair_across(const struct options *options)
{
	make_hosts();

	struct pair p = {open_on(HERE, "eth0", options), open_on(THERE, "eth0", options)};

	connect_both(p.a, p.b);
	return p;
}

static void await_counter(enum host host, const char *name)
{
	uint64_t deadline = deadline_in(PATIENCE_MS);

	go_to(host, "none");
	while (!status_counter(name))
		assert_true(before(deadline));
}

TEST(a_connected_qp_ignores_all_but_its_peers_address)
{
	make_hosts();

	struct endpoint *stranger = open_on(HERE, "eth0", HASTY()), *target = open_on(THERE, "eth0", HASTY());
	struct address peer = stranger->self;

	peer.gid.raw[15] = 11;
	connect_to(target, peer);
	connect_to(stranger, target->self);
	fill(stranger, 0, 8, PATTERN(1));
	post(stranger, IBV_WR_RDMA_WRITE, .length = 8);
	expect_send_status(stranger, 0, IBV_WC_RETRY_EXC_ERR);
	expect_reason("never answered", "192.0.2.2");
	await_counter(THERE, "packets_ignored");
	expect_data(target, 0, 8, ZEROS);
	expect_state(target, IBV_QPS_RTS);
}

TEST(a_program_without_netdev_neither_reaches_nor_is_reached)
{
	struct pair open = pair_across(HASTY());
	struct endpoint *closed = open_on(THERE, "none", HASTY());

	move_to(open.a, IBV_QPS_RESET);
	connect_both(open.a, closed);
	fill(open.a, 0, 8, PATTERN(1));
	post(open.a, IBV_WR_RDMA_WRITE, .length = 8);
	expect_send_status(open.a, 0, IBV_WC_RETRY_EXC_ERR);
	expect_data(closed, 0, 8, ZEROS);
	post(closed, IBV_WR_RDMA_WRITE, .length = 8);
	expect_send_status(closed, 0, IBV_WC_RETRY_EXC_ERR);
	expect_reason("192.0.2.1", "needs --netdev");
}

TEST(the_same_goes_for_its_datagrams)
{
	struct pair open = pair_across(OPTIONS(.type = IBV_QPT_UD));
	struct endpoint *closed = open_on(THERE, "none", OPTIONS(.type = IBV_QPT_UD));

	move_to(open.a, IBV_QPS_RESET);
	connect_both(open.a, closed);
	post_recv(closed, .length = KIB);
	post(open.a, IBV_WR_SEND, .length = 8);
	await_counter(THERE, "drops");
	expect_no_completion(closed);
	post(closed, IBV_WR_SEND, .length = 8);
	expect_send(closed, 0);
	expect_reason("192.0.2.1", "needs --netdev");
}

static void listen_here(struct endpoint *ep, void *unused)
{
	(void)ep;
	(void)unused;
	cm_listener(RDMA_PS_TCP, "0.0.0.0", CM_PORT);
}

TEST(and_for_its_listeners)
{
	enum { NO_LISTENER = 8 };

	make_hosts();
	open_on(THERE, "eth0", OPTIONS());
	endpoint_call(open_on(THERE, "none", OPTIONS()), listen_here, NULL, 0);
	go_to(HERE, "eth0");

	struct rdma_cm_id *client = cm_routed(NULL, RDMA_PS_TCP, at("192.0.2.2", CM_PORT));

	assert_ok(rdma_connect(client, PARAMETERS()));
	expect_cm_failure(client->channel, REJECTED, NO_LISTENER);
	expect_reason("192.0.2.2");
}

TEST(resolving_another_host_needs_netdev)
{
	make_hosts();

	struct rdma_cm_id *id = cm_id(NULL, RDMA_PS_TCP);

	assert_ok(rdma_resolve_addr(id, NULL, at("192.0.2.1", CM_PORT), PATIENCE_MS));
	expect_cm_failure(id->channel, ADDR_ERROR, -EHOSTUNREACH);
	expect_reason("192.0.2.1", "needs --netdev");
}

TEST(a_datagram_brings_its_ip_header_and_may_fill_the_interfaces_mtu)
{
	struct pair p = pair_across(OPTIONS(.type = IBV_QPT_UD));
	struct iphdr header;

	fill(p.a, 0, KIB, PATTERN(1));
	post_recv(p.b, .length = 2 * KIB);
	post(p.a, IBV_WR_SEND_WITH_IMM, .length = KIB, .imm = 7);
	expect_send(p.a, 0);
	assert_int_equal(expect_recv(p.b, 0).src_qp, p.a->self.qpn);
	expect_data(p.b, GRH_BYTES, KIB, PATTERN(1));
	memcpy(&header, (uint64_t[]){load_word(p.b, 20), load_word(p.b, 28), load_word(p.b, 36)},
	       sizeof(header));
	assert_true(header.version == 4 && header.ttl == 64 && header.saddr == htonl(0xc0000201));
	post(p.a, IBV_WR_SEND, .length = KIB + 1);
	expect_send_status(p.a, 0, IBV_WC_LOC_LEN_ERR);
}

TEST(a_path_mtu_that_the_interface_cannot_carry_is_explained)
{
	struct pair p = pair_across(HASTY(.mtu = IBV_MTU_4096));

	post(p.a, IBV_WR_RDMA_WRITE, .length = 10000);
	expect_send_status(p.a, 0, IBV_WC_RETRY_EXC_ERR);
	expect_reason("path MTU is too large", "active_mtu");
}

TEST(each_host_explains_its_side_of_a_refusal)
{
	struct pair p = pair_across(ON_ETHERNET());

	post(p.a, IBV_WR_RDMA_READ, .length = 8, .rkey = 0x1234);
	expect_send_status(p.a, 0, IBV_WC_REM_ACCESS_ERR);
	expect_reason("refused by peer", "192.0.2.2", "rkey 0x1234", "REMOTE_READ");
	expect_event(p.b, IBV_EVENT_QP_ACCESS_ERR);
	expect_reason("refused a request", "0x1234");
}

TEST(one_srq_and_one_cq_serve_both_links)
{
	struct pair far = pair_across(ON_ETHERNET(.srq = true));
	struct pair near = {open_on(THERE, "none", ON_ETHERNET()), endpoint_sibling(far.b)};

	connect_both(near.a, near.b);
	for (uint64_t id = 0; id < 4; id++) {
		struct pair p = id % 2 ? near : far;

		fill(p.a, 0, 3000, PATTERN(id));
		post_recv(far.b, .id = id, .length = 3000);
		post(p.a, IBV_WR_SEND, .length = 3000);
		expect_send(p.a, 0);
		assert_int_equal(expect_recv(far.b, id).qp_num, p.b->self.qpn);
		expect_data(far.b, 0, 3000, PATTERN(id));
	}
}

/* Nobody polls at the receiver, and the senders' windows together are more than its socket holds. */
TEST(many_senders_share_one_receiver)
{
	enum { SENDERS = 12, BYTES = 4 * MIB };
	struct endpoint *senders[SENDERS];

	make_hosts();

	struct endpoint *receiver = open_on(THERE, "eth0", ON_ETHERNET(.bytes = (size_t)SENDERS * BYTES));

	for (size_t i = 0; i < SENDERS; i++) {
		senders[i] = open_on(HERE, "eth0", ON_ETHERNET(.bytes = BYTES, .timeout = 18));
		connect_both(senders[i], endpoint_sibling(receiver));
		fill(senders[i], 0, BYTES, PATTERN(i));
	}
	for (size_t i = 0; i < SENDERS; i++)
		post(senders[i], IBV_WR_RDMA_WRITE, .length = BYTES, .remote_offset = i * BYTES);
	for (size_t i = 0; i < SENDERS; i++) {
		expect_send(senders[i], 0);
		expect_data(receiver, i * BYTES, BYTES, PATTERN(i));
	}
}

static void poll_for_ever(struct endpoint *ep, void *unused)
{
	struct ibv_wc wc;

	(void)unused;
	while (!ibv_poll_cq(ep->recv_cq, 1, &wc))
		++*ep->progress;
}

/* Most of a poller's time goes to receiving for the whole host. */
TEST(a_stopped_poller_holds_up_nobody_and_still_answers)
{
	struct pair stopped = pair_across(ON_ETHERNET());
	struct pair other = {endpoint_sibling(stopped.a), open_on(THERE, "eth0", ON_ETHERNET())};

	connect_both(other.a, other.b);
	endpoint_begin(stopped.b, poll_for_ever, NULL, 0);
	for (uint64_t round = 0; round < 10; round++) {
		for (uint64_t polls = *stopped.b->progress; *stopped.b->progress < polls + 100;)
			sleep_us(100);
		process_stop(stopped.b->peer.pid);
		expect_working(other.a, other.b);
		post(stopped.a, IBV_WR_RDMA_READ, .length = 8);
		expect_send(stopped.a, 0);
		process_continue(stopped.b->peer.pid);
	}
}

TEST(the_keys_of_neighbouring_mrs_are_far_apart)
{
	struct endpoint *ep = endpoint_open(OPTIONS());
	uint32_t last = ep->mr->rkey, near = 0;

	for (int i = 0; i < 100; i++) {
		uint32_t rkey = must(ibv_reg_mr(ep->pd, ep->buffer, 8, FULL_ACCESS))->rkey;

		near += (rkey ^ last) >> 16 == 0;
		last = rkey;
	}
	assert_in_range(near, 0, 5);
}
