/* Binding: port spaces, conflicts, ephemeral ports and options; and what a death sets free. */
#include <signal.h>

#include "support/cm.h"

enum { NOTHING, REUSE, ONLY };

static const struct {
	const char *first, *second;
	int option, error;
} rivals[] = {
	{LOCALHOST, LOCALHOST, NOTHING, EADDRINUSE},
	{LOCALHOST, "127.0.0.2", NOTHING, 0},
	{"0.0.0.0", LOCALHOST, NOTHING, EADDRNOTAVAIL},
	{LOCALHOST, "0.0.0.0", NOTHING, EADDRNOTAVAIL},
	{"0.0.0.0", "::", NOTHING, EADDRNOTAVAIL},
	{"0.0.0.0", "::", ONLY, 0},
	{LOCALHOST, LOCALHOST, REUSE, 0},
	{"0.0.0.0", LOCALHOST, REUSE, 0},
};

static struct rdma_cm_id *id_with(int option)
{
	struct rdma_cm_id *id = cm_id(NULL, RDMA_PS_TCP);

	if (option != NOTHING)
		cm_set_flag(id, option == REUSE ? RDMA_OPTION_ID_REUSEADDR : RDMA_OPTION_ID_AFONLY, 1);
	return id;
}

TEST_ROWS(two_bindings_conflict_as_in_the_kernel, rivals)
{
	struct rdma_cm_id *first = id_with(row->option), *second = id_with(row->option);

	assert_ok(rdma_bind_addr(first, at(row->first, CM_PORT)));
	assert_ok(rdma_bind_addr(cm_id(NULL, RDMA_PS_UDP), at(row->second, CM_PORT)));
	if (row->error) {
		expect_refused(rdma_bind_addr(second, at(row->second, CM_PORT)), row->error);
		expect_reason("in use", text("process %d", getpid()));
		assert_ok(rdma_destroy_id(first));
	}
	assert_ok(rdma_bind_addr(second, at(row->second, CM_PORT)));
}

TEST(a_listener_shares_its_port_with_nobody)
{
	struct rdma_cm_id *first = id_with(REUSE), *second = id_with(REUSE);

	assert_ok(rdma_bind_addr(first, at(LOCALHOST, CM_PORT)));
	assert_ok(rdma_bind_addr(second, at(LOCALHOST, CM_PORT)));
	expect_refused(rdma_listen(first, 1), EADDRINUSE);
	assert_ok(rdma_destroy_id(second));
	assert_ok(rdma_listen(first, 1));
	expect_refused(rdma_bind_addr(id_with(REUSE), at(LOCALHOST, CM_PORT)), EADDRINUSE);
}

TEST(an_ipv6_only_listener_turns_ipv4_away)
{
	struct rdma_cm_id *l = id_with(ONLY), *c = cm_routed(NULL, RDMA_PS_TCP, at(LOCALHOST, CM_PORT));

	assert_ok(rdma_bind_addr(l, at("::", CM_PORT)));
	assert_ok(rdma_listen(l, 1));
	assert_ok(rdma_connect(c, PARAMETERS()));
	expect_cm_failure(c->channel, REJECTED, 8);
	expect_reason("takes only [::]:7471");
}

TEST(only_a_specific_address_gives_a_device)
{
	struct rdma_cm_id *unbound = id_with(NOTHING), *specific = id_with(NOTHING);

	assert_ok(rdma_listen(unbound, 1));
	assert_null(unbound->verbs);
	assert_string_equal(host_of(rdma_get_local_addr(unbound)), "0.0.0.0");
	cm_connect(unbound, at(LOCALHOST, port_of(rdma_get_local_addr(unbound))));

	expect_refused(rdma_bind_addr(specific, at("203.0.113.77", 0)), EADDRNOTAVAIL);
	expect_refused(rdma_bind_addr(specific, at("fe80::77", 0)), EINVAL);
	assert_ok(rdma_bind_addr(specific, at(LOCALHOST, 0)));
	assert_string_equal(ibv_get_device_name(specific->verbs->device), "verbena0");
	assert_int_equal(specific->port_num, PORT);
}

TEST(a_low_port_needs_root)
{
	if (geteuid())
		expect_refused(rdma_bind_addr(id_with(NOTHING), at(LOCALHOST, 1023)), EACCES);
	else
		assert_ok(rdma_bind_addr(id_with(NOTHING), at(LOCALHOST, 1023)));
}

TEST(an_address_out_of_reach_is_an_event_after_which_the_id_may_try_again)
{
	struct rdma_cm_id *id = id_with(NOTHING);
	struct rdma_cm_event *event;

	assert_ok(rdma_resolve_addr(id, NULL, at("203.0.113.77", CM_PORT), PATIENCE_MS));
	assert_ok(rdma_get_cm_event(id->channel, &event));
	assert_int_equal(event->event, RDMA_CM_EVENT_ADDR_ERROR);
	assert_true(event->status == -EHOSTUNREACH || event->status == -ENETUNREACH);
	assert_ok(rdma_ack_cm_event(event));
	expect_reason("203.0.113.77");
	expect_refused(rdma_resolve_addr(id, NULL, at("::1", CM_PORT), PATIENCE_MS), EINVAL);
	assert_ok(rdma_resolve_addr(id, NULL, at(LOCALHOST, CM_PORT), PATIENCE_MS));
	expect_cm_event(id->channel, ADDR_RESOLVED);
}

TEST(ephemeral_ports_differ_until_they_run_out_and_come_back)
{
	struct rdma_event_channel *channel = must(rdma_create_event_channel());
	struct sockaddr *any_port = at(LOCALHOST, 0);
	struct rdma_cm_id *id, *last = NULL;
	bool *taken = private_memory(1 << 16);
	uint16_t port = 0;

	for (; id = cm_id(channel, RDMA_PS_TCP), !rdma_bind_addr(id, any_port); last = id) {
		port = ntohs(rdma_get_src_port(id));
		assert_false(taken[port]);
		taken[port] = true;
	}
	assert_int_equal(errno, EADDRNOTAVAIL);
	expect_reason("every ephemeral port");
	expect_refused(rdma_bind_addr(id, at(LOCALHOST, port)), EADDRINUSE);
	assert_ok(rdma_destroy_id(last));
	assert_ok(rdma_bind_addr(id, any_port));
	assert_int_equal(ntohs(rdma_get_src_port(id)), port);
	rdma_destroy_event_channel(channel);
	cm_listener(RDMA_PS_TCP, LOCALHOST, port);
}

TEST(bad_options_are_refused)
{
	struct rdma_cm_id *id = id_with(REUSE), *datagrams = cm_id(NULL, RDMA_PS_UDP);
	int zero = 0;

	expect_refused(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &zero, sizeof(zero)), EINVAL);
	expect_refused(rdma_set_option(id, RDMA_OPTION_ID, 99, &zero, sizeof(zero)), ENOSYS);
	expect_refused(rdma_set_option(id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &zero, sizeof(zero)), EINVAL);
	expect_refused(rdma_set_option(datagrams, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &zero, 1),
		       EINVAL);
	assert_ok(rdma_bind_addr(id, at(LOCALHOST, 0)));
	expect_refused(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &zero, sizeof(zero)),
		       EINVAL);
}

TEST(a_program_may_choose_the_path)
{
	struct ibv_path_data path = {.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY |
					      IBV_PATH_FLAG_BIDIRECTIONAL,
				     .path = {.mtu = IBV_MTU_512, .flowlabel_hoplimit = htobe32(9)}};
	struct rdma_cm_id *l = cm_listener(RDMA_PS_TCP, LOCALHOST, CM_PORT), *c = id_with(NOTHING);

	assert_ok(rdma_resolve_addr(c, NULL, at(LOCALHOST, CM_PORT), PATIENCE_MS));
	expect_cm_event(c->channel, ADDR_RESOLVED);
	assert_ok(rdma_set_option(c, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &path, sizeof(path)));
	expect_cm_event(c->channel, ROUTE_RESOLVED);

	struct ibv_sa_path_rec *seen = cm_request(c, l)->route.path_rec;

	assert_true(seen->mtu == IBV_MTU_512 && seen->hop_limit == 9);
}

static struct rdma_cm_id *peers_listener;

static void start_listening(void *context, void *data)
{
	(void)context;
	(void)data;
	peers_listener = cm_listener(RDMA_PS_TCP, LOCALHOST, CM_PORT);
}

/* The child holds copies of all its parent's descriptors, and outlives it. */
static void accept_and_fork(void *context, void *child)
{
	(void)context;
	assert_ok(rdma_accept(expect_cm_event(peers_listener->channel, CONNECT_REQUEST).cm.id, PARAMETERS()));

	pid_t pid = fork();

	if (!pid) {
		sleep_ms(PATIENCE_MS * 2);
		_exit(0);
	}
	*(pid_t *)child = pid;
}

TEST(a_stopped_program_holds_nobody_up_and_its_death_ends_everything)
{
	struct peer peer = peer_start();
	struct rdma_cm_id *connected = cm_routed(NULL, RDMA_PS_TCP, at(LOCALHOST, CM_PORT));
	struct rdma_cm_id *waiting = cm_routed(NULL, RDMA_PS_TCP, at(LOCALHOST, CM_PORT));
	pid_t child = 0;

	peer_call(&peer, start_listening, NULL, NULL, 0);
	assert_ok(rdma_connect(connected, PARAMETERS()));
	peer_call(&peer, accept_and_fork, NULL, &child, sizeof(child));
	process_stop(peer.pid);
	expect_cm_event(connected->channel, CONNECT_RESPONSE);
	assert_ok(rdma_establish(connected));
	assert_ok(rdma_connect(waiting, PARAMETERS()));
	expect_refused(rdma_bind_addr(id_with(NOTHING), at(LOCALHOST, CM_PORT)), EADDRINUSE);

	process_kill(peer.pid);
	cm_listener(RDMA_PS_TCP, LOCALHOST, CM_PORT);
	expect_cm_event(connected->channel, DISCONNECTED);
	expect_cm_failure(waiting->channel, REJECTED, 28);
	kill(child, SIGKILL);
}
