/* Sends, writes and reads between two processes, on every service and through both interfaces. */
#include <arpa/inet.h>

#include "support/test.h"

enum { ROOM = 4 * MIB };

static const struct options services[] = {
	DEFAULTS(.bytes = ROOM),
	DEFAULTS(.bytes = ROOM, .mtu = IBV_MTU_256),
	DEFAULTS(.bytes = ROOM, .allocate = memfd_memory),
	DEFAULTS(.bytes = ROOM, .extended = true),
	DEFAULTS(.bytes = ROOM, .srq = true),
	DEFAULTS(.bytes = ROOM, .type = IBV_QPT_XRC_SEND),
	DEFAULTS(.bytes = ROOM, .type = IBV_QPT_XRC_SEND, .extended = true),
	DEFAULTS(.bytes = ROOM, .type = IBV_QPT_UC),
	DEFAULTS(.bytes = ROOM, .type = IBV_QPT_UC, .extended = true),
	DEFAULTS(.bytes = ROOM, .type = IBV_QPT_UD),
	DEFAULTS(.bytes = ROOM, .type = IBV_QPT_UD, .extended = true),
	DEFAULTS(.bytes = ROOM, .type = IBV_QPT_UD, .srq = true),
};

static const enum ibv_wr_opcode opcodes[] = {
	IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ,
};

/* Crowded around the sizes at which a device may change its method. */
static const uint32_t lengths[] = {
	0,    1,    2,     7,     8,     9,     15,    16,     17,      31,   32,          33,   63,
	64,   65,   127,   128,   129,   255,   256,   257,    1023,    1024, 1025,        4095, 4096,
	4097, 8192, 16385, 32768, 65535, 65536, 65537, 131073, MIB - 1, MIB,  3 * MIB + 5,
};

static bool carries(const struct options *service, enum ibv_wr_opcode opcode, uint32_t length)
{
	if (service->type == IBV_QPT_UD)
		return (opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM) && length <= 4096;
	return service->type != IBV_QPT_UC || opcode != IBV_WR_RDMA_READ;
}

static void expect_receive(struct pair p, const struct request *request, uint32_t byte_len)
{
	struct ibv_wc wc = expect_recv(p.b, request->id);
	bool has_imm = request->opcode != IBV_WR_SEND;

	assert_int_equal(wc.opcode, request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM ? IBV_WC_RECV_RDMA_WITH_IMM
										  : IBV_WC_RECV);
	assert_int_equal(wc.byte_len, byte_len);
	assert_int_equal(wc.qp_num, p.b->self.qpn);
	assert_int_equal(wc.wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV), has_imm ? IBV_WC_WITH_IMM : 0);
	if (has_imm)
		assert_int_equal(ntohl(wc.imm_data), request->imm);
}

/* An unreliable request completes when it has left. A receive shows that all before it have arrived. */
static void await_earlier_requests(struct pair p)
{
	post_recv(p.b, .id = 0);
	post(p.a, IBV_WR_SEND, .id = 0);
	expect_send(p.a, 0);
	expect_recv(p.b, 0);
}

/* Moves the bytes, and checks them together with the untouched bytes on both sides of them. */
static void transfer(struct pair p, enum ibv_wr_opcode opcode, uint32_t length, size_t from, size_t to)
{
	enum { GUARD = 64 };
	bool is_send = opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
	bool is_read = opcode == IBV_WR_RDMA_READ;
	bool consumes = is_send || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	struct endpoint *source = is_read ? p.b : p.a;
	struct endpoint *sink = is_read ? p.a : p.b;
	uint32_t header = header_bytes(sink);
	struct request request = {
		.opcode = opcode, .id = ~(uint64_t)length, .length = length, .imm = ~length};
	struct ibv_wc wc;

	request.offset = is_read ? to : from;
	request.remote_offset = is_read ? from : to;
	fill(source, from, length, PATTERN(length));
	if (consumes)
		post_recv(p.b, .id = request.id, .offset = to,
			  .length = is_send ? header + length + GUARD : 0);
	assert_ok(post_request(p.a, &request));
	wc = expect_send(p.a, request.id);
	assert_int_equal(wc.qp_num, p.a->self.qpn);
	assert_int_equal(wc.opcode, is_send ? IBV_WC_SEND : is_read ? IBV_WC_RDMA_READ : IBV_WC_RDMA_WRITE);
	if (is_read)
		assert_int_equal(wc.byte_len, length);
	if (consumes)
		expect_receive(p, &request, header + length);
	else if (sink->options.type == IBV_QPT_UC)
		await_earlier_requests(p);
	expect_data(sink, 0, to, ZEROS);
	expect_data(sink, to + header, length, PATTERN(length));
	expect_data(sink, to + header + length, GUARD, ZEROS);
}

TEST_ROWS(every_operation_moves_every_length_intact, services)
{
	struct pair p = pair_open(row);

	for (size_t op = 0; op < COUNT(opcodes); op++)
		for (size_t i = 0; i < COUNT(lengths); i++)
			if (carries(row, opcodes[op], lengths[i])) {
				fill(p.a, 0, 8 * KIB + lengths[i], ZEROS);
				fill(p.b, 0, 8 * KIB + lengths[i], ZEROS);
				transfer(p, opcodes[op], lengths[i], i % 9, 4090 + i % 11);
			}
	expect_no_completion(p.a);
	expect_no_completion(p.b);
}

TEST(a_gigabyte_arrives_intact)
{
	const uint32_t length = SANITIZED || on_wire() ? GIB / 16 : GIB;
	struct pair p = pair_open(OPTIONS(.bytes = length + 4 * KIB));

	/* Each step lands a little further on, so that no earlier copy can pass for it. */
	fill(p.a, 0, length, PATTERN(1));
	post(p.a, IBV_WR_RDMA_WRITE, .id = 1, .length = length, .remote_offset = 8);
	expect_send(p.a, 1);
	post(p.a, IBV_WR_RDMA_READ, .id = 2, .offset = 16, .length = length, .remote_offset = 8);
	assert_int_equal(expect_send(p.a, 2).byte_len, length);
	post_recv(p.b, .id = 3, .offset = 24, .length = length);
	post(p.a, IBV_WR_SEND, .id = 3, .offset = 16, .length = length);
	expect_send(p.a, 3);
	assert_int_equal(expect_recv(p.b, 3).byte_len, length);
	expect_data(p.b, 24, length, PATTERN(1));
	expect_data(p.b, 24 + length, 64, ZEROS);
}

TEST(both_ends_can_share_a_process_or_a_context_or_a_qp)
{
	struct pair p = pair_open_local(OPTIONS());
	struct endpoint *first = endpoint_sibling(p.a);
	struct endpoint *second = endpoint_sibling(p.a);
	struct endpoint *loop = endpoint_sibling(p.a);
	struct pair loops[] = {{first, second}, {loop, loop}};

	for (size_t op = 0; op < COUNT(opcodes); op++) {
		fill(p.a, 0, p.a->options.bytes, ZEROS);
		fill(p.b, 0, p.b->options.bytes, ZEROS);
		transfer(p, opcodes[op], 5000, 1, 2);
	}
	connect_both(first, second);
	connect_to(loop, loop->self);
	for (size_t i = 0; i < COUNT(loops); i++) {
		fill(p.a, 0, 100, PATTERN(i));
		post_recv(loops[i].b, .id = 1, .offset = 2000, .length = 100);
		post(loops[i].a, IBV_WR_RDMA_WRITE, .length = 100, .remote_offset = 1000, .unsignaled = true);
		post(loops[i].a, IBV_WR_SEND, .id = 2, .offset = 1000, .length = 100,
		     .flags = IBV_SEND_FENCE);
		expect_send(loops[i].a, 2);
		expect_recv(loops[i].b, 1);
		expect_data(p.a, 2000, 100, PATTERN(i));
	}
}

TEST(the_first_and_last_bytes_of_an_mr_are_within_it)
{
	struct pair p = pair_open(OPTIONS(.bytes = 5001));

	fill(p.a, 5000, 1, PATTERN(1));
	post(p.a, IBV_WR_RDMA_WRITE, .id = 1, .offset = 5000, .length = 1, .remote_offset = 5000);
	expect_send(p.a, 1);
	post(p.a, IBV_WR_RDMA_READ, .id = 2, .length = 1, .remote_offset = 5000);
	expect_send(p.a, 2);
	expect_data(p.a, 0, 1, PATTERN(1));
}

static const uint32_t unset_keys[] = {0, 0xdeadbeef};

TEST_ROWS(an_empty_write_or_read_needs_no_key_or_address, unset_keys)
{
	struct pair p = pair_open(OPTIONS());

	p.a->target.rkey = *row;
	p.a->target.buffer = 0;
	post_recv(p.b, .id = 4);
	post(p.a, IBV_WR_RDMA_WRITE, .id = 1);
	post(p.a, IBV_WR_RDMA_READ, .id = 2);
	post(p.a, IBV_WR_RDMA_WRITE_WITH_IMM, .id = 3, .imm = 9, .span_count = 1, .lkey = 0xdeadbeef);
	for (uint64_t id = 1; id <= 3; id++)
		expect_send(p.a, id);
	assert_int_equal(expect_recv(p.b, 4).byte_len, 0);
}

TEST(a_write_with_immediate_leaves_the_receive_buffer_alone)
{
	struct pair p = pair_open(OPTIONS());

	fill(p.a, 0, 100, PATTERN(1));
	post_recv(p.b, .id = 1, .length = 8);
	post(p.a, IBV_WR_RDMA_WRITE_WITH_IMM, .length = 100, .remote_offset = 1000);
	assert_int_equal(expect_recv(p.b, 1).byte_len, 100);
	expect_data(p.b, 0, 1000, ZEROS);
	expect_data(p.b, 1000, 100, PATTERN(1));
}

TEST(sending_and_writing_need_no_access_to_the_source)
{
	struct pair p = pair_open_with(OPTIONS(.mr_access = 0, .qp_access = 0), OPTIONS());

	expect_working(p.a, p.b);
	post(p.a, IBV_WR_RDMA_WRITE, .id = 1, .length = 100);
	expect_send(p.a, 1);
}

static const enum ibv_wr_opcode fenced_opcodes[] = {IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM};

TEST_ROWS(a_fenced_request_carries_what_the_read_before_it_fetched, fenced_opcodes)
{
	enum { TO = MIB };
	static const uint32_t sizes[] = {8, 5000, 300000};
	struct pair p = pair_open(OPTIONS(.bytes = ROOM));

	for (size_t i = 0; i < COUNT(sizes); i++) {
		/* The first send finds no receive, so the other two wait in the queue together. */
		fill(p.b, 0, sizes[i], PATTERN(i));
		post(p.a, IBV_WR_SEND, .unsignaled = true);
		post(p.a, IBV_WR_RDMA_READ, .length = sizes[i], .unsignaled = true);
		post(p.a, *row, .id = 3, .length = sizes[i], .remote_offset = TO, .flags = IBV_SEND_FENCE);
		post_recv(p.b, .id = 1);
		post_recv(p.b, .id = 2, .offset = TO, .length = sizes[i]);
		expect_send(p.a, 3);
		expect_recv(p.b, 1);
		expect_recv(p.b, 2);
		expect_data(p.b, TO, sizes[i], PATTERN(i));
	}
}
