/* The CM's datagrams and state machine, against Linux's own datagrams and on a simulated bad network. */
#include "base/bits.h"
#include "cm/address.h"
#include "cm/connection.h"
#include "fabric/gids.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define SECOND UINT64_C(1000000000)

/* What Linux 6.1 sent over Soft-RoCE between 192.0.2.1 and 192.0.2.2, without the zeros at the end. */
enum capture { REQ, REP, RTU, DREQ, DREP, REJ_OF_REQ, SIDR_REQ, SIDR_REP, CAPTURES };
static const char *const captures[CAPTURES] = {
	[REQ] = "010702030000000000000004f6f555b40010000000000000b455f5f6000000000000000001061c06000000fffe00"
		"000100000000000000000000110100000001000000a0566ceea7ffff37f0ffffffff00000000000000000000ffff"
		"c000020100000000000000000000ffffc0000202a371100000400098000000000000000000000000000000000000"
		"00000000000000000000000000000000000000000000000000000040d795000000000000000000000000c0000201"
		"000000000000000000000000c0000202",
	[REP] = "010702030000000000000004f6f555b40013000000000000b755f5f6b455f5f60000000000001100000000008ac9"
		"9700010178e0000000fffe000002",
	[RTU] = "010702030000000000000004f6f555b40014000000000000b455f5f6b755f5f6",
	[DREQ] = "010702030000000000000004f6f555b40015000000000000b455f5f6b755f5f6000011",
	[DREP] = "010702030000000000000004f6f555b40016000000000000b755f5f6b455f5f6",
	[REJ_OF_REQ] = "010702030000000000000004f6f555bc001200000000000000000000bc55f5f600000008",
	[SIDR_REQ] =
		"010702030000000000000004f6f555b20017000000000000b255f5f6ffff00000000000001111c060040c6f9"
		"000000000000000000000000c0000201000000000000000000000000c0000202",
	[SIDR_REP] =
		"010702030000000000000004f6f555b20018000000000000b255f5f60000000000001c000000000001111c06"
		"01234567",
};

static const union ibv_gid client_gid = {.raw = {[10] = 0xff, 0xff, 192, 0, 2, 1}};
static const union ibv_gid server_gid = {.raw = {[10] = 0xff, 0xff, 192, 0, 2, 2}};
static const union ibv_gid strangers_gid = {.raw = {[10] = 0xff, 0xff, 192, 0, 2, 3}};

struct datagram {
	union ibv_gid source, destination;
	uint8_t mad[MAD_BYTES];
};

struct end {
	struct connection *connection;
	uint32_t events[8];
	unsigned event_count, events_handled;
	int status;
};

static struct {
	uint64_t now;
	struct datagram flight[256];
	unsigned in_flight;
	bool listening;
	struct end client, server;
} world;

static void transmit(const union ibv_gid *source, const union ibv_gid *destination, const uint8_t *mad)
{
	assert_true(world.in_flight < ARRAY_SIZE(world.flight));
	world.flight[world.in_flight] = (struct datagram){.source = *source, .destination = *destination};
	memcpy(world.flight[world.in_flight++].mad, mad, MAD_BYTES);
}

static void report(void *owner, enum rdma_cm_event_type type, int status, const struct cm_message *cause)
{
	struct end *end = owner;

	(void)cause;
	assert_true(end->event_count < ARRAY_SIZE(end->events));
	end->events[end->event_count++] = type;
	end->status = status;
}

static enum admission admit(struct connection *connection, const struct cm_message *request)
{
	if (!world.listening)
		return ADMIT_NO_LISTENER_YET;
	if (world.server.connection)
		return ADMIT_NO_LISTENER;
	world.server.connection = connection;
	connection_adopt(connection, &world.server);
	report(&world.server, RDMA_CM_EVENT_CONNECT_REQUEST, 0, request);
	return ADMIT;
}

static bool is_remote(const union ibv_gid *gid)
{
	return gid;
}

static uint64_t clock_ns(void)
{
	return world.now;
}

/* False if no timer runs. */
static bool skip_to_next_timer(void)
{
	uint64_t next = connections_tick();

	if (next == UINT64_MAX)
		return false;
	world.now = next;
	connections_tick();
	return true;
}

/* Every connection must end by itself, in a world that never answers. */
static int start_afresh(void **state)
{
	static const struct connection_hooks hooks = {transmit, admit, report, is_remote, clock_ns};

	(void)state;
	connections_start(&hooks);
	if (world.client.connection)
		connection_release(world.client.connection);
	if (world.server.connection)
		connection_release(world.server.connection);
	for (int turns = 0; skip_to_next_timer(); turns++)
		assert_true(turns < 100);
	world = (__typeof__(world)){.now = world.now + SECOND, .listening = true};
	return 0;
}

static struct datagram captured(enum capture capture)
{
	struct datagram datagram = {.source = client_gid, .destination = server_gid};
	const char *hex = captures[capture];

	for (size_t i = 0; hex[2 * i]; i++)
		datagram.mad[i] = strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
	return datagram;
}

static struct cm_message unpacked(struct datagram datagram)
{
	struct cm_message message;

	assert_true(mad_unpack(datagram.mad, MAD_BYTES, &datagram.source, &datagram.destination, &message));
	return message;
}

static void receive(struct datagram datagram)
{
	connections_receive(&datagram.source, &datagram.destination, datagram.mad, MAD_BYTES);
}

static void receive_message(struct cm_message message)
{
	uint8_t mad[MAD_BYTES];

	mad_pack(&message, mad);
	assert_true(connections_receive(&message.source, &message.destination, mad, MAD_BYTES));
}

static struct datagram last_sent(void)
{
	assert_true(world.in_flight);
	return world.flight[--world.in_flight];
}

#define expect_events(end, ...) \
	do { \
		const uint32_t wanted[] = {__VA_ARGS__}; \
		assert_int_equal((end).event_count, ARRAY_SIZE(wanted)); \
		assert_memory_equal((end).events, wanted, sizeof(wanted)); \
	} while (0)

static void answer(struct end *end, enum cm_kind kind)
{
	assert_true(
		connection_answer(end->connection, &(struct cm_message){.kind = kind, .terms.qpn = 0x11}));
}

static void ask_for_connection(void)
{
	struct cm_message req = unpacked(captured(REQ));

	world.client.connection = connection_request(&world.client, &req);
	assert_non_null(world.client.connection);
}

static void linuxs_datagrams_unpack_and_pack_unchanged(void **state)
{
	(void)state;
	for (enum capture capture = 0; capture < CAPTURES; capture++) {
		struct cm_message message = unpacked(captured(capture));
		uint8_t mad[MAD_BYTES];

		mad_pack(&message, mad);
		assert_memory_equal(mad, captured(capture).mad, MAD_BYTES);
	}
}

static void linuxs_request_says_what_rping_asked_for(void **state)
{
	struct cm_message req = unpacked(captured(REQ)), ours = {0};
	struct cm_address source, destination;

	(void)state;
	assert_int_equal(mad_qp_type(&req), IBV_QPT_RC);
	assert_int_equal(req.terms.qpn, 0x11);
	assert_int_equal(req.terms.psn, 0x566cee);
	assert_int_equal(req.terms.retry_count, 7);
	assert_int_equal(req.path.mtu, IBV_MTU_1024);
	assert_int_equal(req.path.ack_timeout, 19);
	assert_int_equal(req.path.hop_limit, 64);
	request_get_addresses(&req, AF_INET, &source, &destination);
	assert_string_equal(ADDRESS(&source), "192.0.2.1:55189");
	assert_string_equal(ADDRESS(&destination), "192.0.2.2:7174");
	assert_int_equal(destination.space, RDMA_PS_TCP);

	request_set_addresses(&ours, &source, &destination);
	assert_int_equal(ours.service_id, req.service_id);
	assert_memory_equal(ours.private_data, req.private_data, IP_HEADER_BYTES);
}

static void a_header_cannot_claim_another_destination(void **state)
{
	struct cm_message req = unpacked(captured(REQ));
	struct cm_address source, destination;

	(void)state;
	req.private_data[IP_HEADER_BYTES - 4] = 127;
	request_get_addresses(&req, AF_INET, &source, &destination);
	assert_string_equal(ADDRESS(&destination), "192.0.2.2:7174");
}

static void answers_are_linuxs_byte_for_byte(void **state)
{
	struct cm_message req = unpacked(captured(REQ)), sidr_rep = unpacked(captured(SIDR_REP));

	(void)state;
	receive(captured(SIDR_REQ));
	assert_true(connection_answer(world.server.connection, &sidr_rep));
	assert_memory_equal(last_sent().mad, captured(SIDR_REP).mad, MAD_BYTES);
	receive(captured(SIDR_REQ));
	assert_memory_equal(last_sent().mad, captured(SIDR_REP).mad, MAD_BYTES);
	expect_events(world.server, RDMA_CM_EVENT_CONNECT_REQUEST);

	receive(captured(DREQ));
	assert_memory_equal(last_sent().mad, captured(DREP).mad, MAD_BYTES);

	req.sender_id = 0xbc55f5f6;
	req.transaction = 0x4f6f555bc;
	receive_message(req);
	assert_memory_equal(last_sent().mad, captured(REJ_OF_REQ).mad, MAD_BYTES);
}

static void an_unanswered_request_goes_16_times(void **state)
{
	uint64_t start = world.now;

	(void)state;
	ask_for_connection();
	while (!world.client.event_count)
		assert_true(skip_to_next_timer());
	expect_events(world.client, RDMA_CM_EVENT_UNREACHABLE);
	assert_int_equal(world.client.status, -ETIMEDOUT);
	assert_int_equal(unpacked(last_sent()).status, REJECT_TIMEOUT);
	assert_int_equal(world.in_flight, 16);
	assert_int_equal(world.now - start, 16 * ((UINT64_C(4096) << 20) + (UINT64_C(4096) << 19)));
}

static void a_request_that_expects_a_listener_goes_again_for_a_moment(void **state)
{
	uint64_t start = world.now;
	struct cm_message rej = unpacked(captured(REJ_OF_REQ));

	(void)state;
	ask_for_connection();
	connection_expect_listener(world.client.connection);
	rej.source = server_gid;
	rej.destination = client_gid;
	rej.receiver_id = connection_id(world.client.connection);
	for (receive_message(rej); !world.client.event_count; receive_message(rej))
		assert_true(skip_to_next_timer());
	expect_events(world.client, RDMA_CM_EVENT_REJECTED);
	assert_int_equal(world.in_flight, 26);
	assert_true(world.now - start < SECOND);
}

static void a_slow_listener_asks_for_time(void **state)
{
	(void)state;
	ask_for_connection();
	receive(last_sent());
	skip_to_next_timer();
	receive(last_sent());
	assert_int_equal(unpacked(world.flight[0]).kind, CM_MRA);
	receive(last_sent());
	while (!world.in_flight) {
		uint64_t start = world.now;

		skip_to_next_timer();
		assert_true(!world.in_flight || world.now - start > 60 * SECOND);
	}
	expect_events(world.server, RDMA_CM_EVENT_CONNECT_REQUEST);
}

static void a_request_waits_a_moment_for_a_listener_that_is_expected(void **state)
{
	uint64_t start = world.now;

	(void)state;
	world.listening = false;
	receive(captured(REQ));
	while (!world.in_flight)
		assert_true(skip_to_next_timer());
	assert_int_equal(unpacked(last_sent()).status, REJECT_INVALID_SERVICE_ID);
	assert_in_range(world.now - start, SECOND / 4, SECOND);

	receive(captured(REQ));
	skip_to_next_timer();
	receive(captured(REQ));
	world.listening = true;
	skip_to_next_timer();
	expect_events(world.server, RDMA_CM_EVENT_CONNECT_REQUEST);
	assert_int_equal(world.in_flight, 0);
}

static void establish(void)
{
	ask_for_connection();
	receive(last_sent());
	answer(&world.server, CM_REP);
	receive(last_sent());
	answer(&world.client, CM_RTU);
	receive(last_sent());
}

static void an_unanswered_disconnection_still_ends(void **state)
{
	(void)state;
	establish();
	connection_disconnect(world.client.connection);
	while (world.client.event_count < 2)
		assert_true(skip_to_next_timer());
	expect_events(world.client, RDMA_CM_EVENT_CONNECT_RESPONSE, RDMA_CM_EVENT_DISCONNECTED);
	assert_int_equal(world.client.status, -ETIMEDOUT);
}

static void a_qp_that_connects_again_ends_its_stale_connection(void **state)
{
	(void)state;
	establish();
	receive(captured(REQ));
	assert_int_equal(unpacked(last_sent()).status, REJECT_STALE_CONNECTION);
	assert_int_equal(unpacked(last_sent()).kind, CM_DREQ);
}

/* What a program would do about its next event. */
static void react(struct end *end)
{
	if (end->events_handled == end->event_count)
		return;

	uint32_t event = end->events[end->events_handled++];

	if (event == RDMA_CM_EVENT_CONNECT_REQUEST)
		answer(end, CM_REP);
	else if (event == RDMA_CM_EVENT_CONNECT_RESPONSE)
		answer(end, CM_RTU);
	else if (event == RDMA_CM_EVENT_ESTABLISHED || event == RDMA_CM_EVENT_DISCONNECTED)
		connection_disconnect(end->connection);
}

/* Delivers any one datagram; or loses it, or delivers it and keeps a copy. */
static void mistreat_a_datagram(unsigned *seed)
{
	struct datagram *slot = &world.flight[rand_r(seed) % world.in_flight];
	struct datagram datagram = *slot;
	int fate = rand_r(seed) % 5;

	if (fate != 0)
		*slot = world.flight[--world.in_flight];
	if (fate != 1)
		receive(datagram);
}

static void each_event_comes_once_despite_loss_repeats_and_disorder(void **state)
{
	for (unsigned round = 0; round < 2000; round++) {
		unsigned seed = round;

		start_afresh(state);
		ask_for_connection();
		do {
			while (world.in_flight) {
				mistreat_a_datagram(&seed);
				react(&world.server);
				react(&world.client);
			}
		} while (skip_to_next_timer());
		expect_events(world.client, RDMA_CM_EVENT_CONNECT_RESPONSE, RDMA_CM_EVENT_DISCONNECTED,
			      RDMA_CM_EVENT_TIMEWAIT_EXIT);
		expect_events(world.server, RDMA_CM_EVENT_CONNECT_REQUEST, RDMA_CM_EVENT_ESTABLISHED,
			      RDMA_CM_EVENT_DISCONNECTED, RDMA_CM_EVENT_TIMEWAIT_EXIT);
	}
}

static void a_strangers_bytes_disturb_no_connection(void **state)
{
	unsigned seed = 1;

	(void)state;
	establish();
	for (int i = 0; i < 100000; i++) {
		struct cm_message message = unpacked(captured(rand_r(&seed) % CAPTURES));
		uint8_t mad[MAD_BYTES];
		size_t length = rand_r(&seed) % 8 ? MAD_BYTES : rand_r(&seed) % MAD_BYTES;

		message.sender_id = connection_id(world.client.connection);
		message.receiver_id = connection_id(world.server.connection);
		mad_pack(&message, mad);
		for (int damage = rand_r(&seed) % 6; damage; damage--)
			mad[rand_r(&seed) % MAD_BYTES] = rand_r(&seed);

		bool understood = connections_receive(&strangers_gid, &server_gid, mad, length);

		assert_true(length == MAD_BYTES || !understood);
		while (world.in_flight)
			assert_memory_equal(last_sent().destination.raw, &strangers_gid,
					    sizeof(strangers_gid));
	}
	expect_events(world.server, RDMA_CM_EVENT_CONNECT_REQUEST, RDMA_CM_EVENT_ESTABLISHED);
}

int main(void)
{
#define CASE(name) cmocka_unit_test_setup(name, start_afresh)
	const struct CMUnitTest tests[] = {
		CASE(linuxs_datagrams_unpack_and_pack_unchanged),
		CASE(linuxs_request_says_what_rping_asked_for),
		CASE(a_header_cannot_claim_another_destination),
		CASE(answers_are_linuxs_byte_for_byte),
		CASE(an_unanswered_request_goes_16_times),
		CASE(a_request_that_expects_a_listener_goes_again_for_a_moment),
		CASE(a_slow_listener_asks_for_time),
		CASE(a_request_waits_a_moment_for_a_listener_that_is_expected),
		CASE(an_unanswered_disconnection_still_ends),
		CASE(a_qp_that_connects_again_ends_its_stale_connection),
		CASE(each_event_comes_once_despite_loss_repeats_and_disorder),
		CASE(a_strangers_bytes_disturb_no_connection),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
