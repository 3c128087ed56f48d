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
