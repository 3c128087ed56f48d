/* Scatter and gather lists, and inline data. */
#include "support/test.h"

#define LISTS(...) DEFAULTS(.send_sge = 64, .recv_sge = 64, .inline_bytes = 1024, .bytes = MIB, __VA_ARGS__)

static const struct options services[] = {
	LISTS(),
	LISTS(.extended = true),
	LISTS(.srq = true),
	LISTS(.allocate = memfd_memory),
	LISTS(.type = IBV_QPT_XRC_SEND),
	LISTS(.type = IBV_QPT_UC),
	LISTS(.type = IBV_QPT_UD),
	LISTS(.type = IBV_QPT_UD, .extended = true),
};

/* The lengths of the entries; the last one repeats up to `count`. */
static const struct shape {
	int count;
	uint32_t lengths[6];
} shapes[] = {
	{2, {1, 99}},
	{3, {700, 1, 33}},
	{4, {0, 50, 0, 51}},
	{5, {0, 0, 0, 0, 77}},
	{6, {45, 0, 3, 0, 9, 0}},
	{64, {3, 1, 4, 1, 5, 9}},
	{63, {60, 60, 60, 60, 60, 60}},
	{4, {4097, 0, 70001, 13}},
	{64, {3000, 1, 3000, 1, 3000, 3001}},
};

enum { GAP = 5 };

/* Lays the entries out backwards with gaps between them, and returns their total length. */
static uint32_t lay_out(struct request *request, const struct shape *shape)
{
	size_t offset = MIB / 2;
	uint32_t total = 0;

	request->span_count = shape->count;
	for (int i = 0; i < shape->count; i++) {
		uint32_t length = shape->lengths[i < 6 ? i : 5];

		offset -= length + GAP;
		request->spans[i] = (struct span){offset, length};
		total += length;
	}
	return total;
}

static void fill_list(struct endpoint *ep, const struct request *request, uint64_t pattern)
{
	for (int i = 0; i < request->span_count; i++) {
		fill(ep, request->spans[i].offset, request->spans[i].length, pattern);
		pattern += request->spans[i].length;
	}
}

/* The list holds `skip` unknown bytes, `length` bytes of the pattern, and nothing else. */
static void expect_list(struct endpoint *ep, const struct request *request, uint32_t skip, uint32_t length,
			uint64_t pattern)
{
	for (int i = 0; i < request->span_count; i++) {
		struct span span = request->spans[i];
		uint32_t skipped = skip < span.length ? skip : span.length;
		uint32_t used = length < span.length - skipped ? length : span.length - skipped;

		expect_data(ep, span.offset + skipped, used, pattern);
		expect_data(ep, span.offset + skipped + used, span.length - skipped - used + GAP, ZEROS);
		skip -= skipped;
		length -= used;
		pattern += used;
	}
}

static bool fits(const struct options *service, uint32_t length)
{
	return service->type != IBV_QPT_UD || length <= 4096;
}

TEST_ROWS(a_send_gathers_and_scatters_through_unlike_lists, services)
{
	struct pair p = pair_open(row);
	uint32_t header = header_bytes(p.b);

	for (size_t n = 0; n < COUNT(shapes) * COUNT(shapes); n++) {
		struct request send = {.opcode = IBV_WR_SEND, .id = n};
		struct request receive = {.id = n};
		uint32_t length = lay_out(&send, &shapes[n / COUNT(shapes)]);

		if (lay_out(&receive, &shapes[n % COUNT(shapes)]) < header + length || !fits(row, length))
			continue;
		fill(p.b, 0, MIB / 2, ZEROS);
		fill_list(p.a, &send, PATTERN(n));
		assert_ok(post_receive(p.b, &receive));
		assert_ok(post_request(p.a, &send));
		expect_send(p.a, n);
		assert_int_equal(expect_recv(p.b, n).byte_len, header + length);
		expect_list(p.b, &receive, header, length, PATTERN(n));
	}
}

static const struct options reliable_services[] = {
	LISTS(),
	LISTS(.extended = true),
	LISTS(.allocate = memfd_memory),
};

TEST_ROWS(a_write_gathers_and_a_read_scatters, reliable_services)
{
	struct pair p = pair_open(row);

	for (size_t n = 0; n < COUNT(shapes); n++) {
		struct request request = {.opcode = IBV_WR_RDMA_WRITE, .id = n, .remote_offset = 3};
		uint32_t length = lay_out(&request, &shapes[n]);

		fill_list(p.a, &request, PATTERN(n));
		assert_ok(post_request(p.a, &request));
		expect_send(p.a, n);
		expect_data(p.b, 3, length, PATTERN(n));

		fill(p.a, 0, MIB, ZEROS);
		request.opcode = IBV_WR_RDMA_READ;
		assert_ok(post_request(p.a, &request));
		assert_int_equal(expect_send(p.a, n).byte_len, length);
		expect_list(p.a, &request, 0, length, PATTERN(n));
	}
}

TEST(the_entries_of_a_list_can_have_different_mrs_and_an_empty_one_needs_none)
{
	struct pair p = pair_open(OPTIONS());
	uint8_t *other = memfd_memory(100);
	struct ibv_mr *mr = must(ibv_reg_mr(p.a->pd, other, 100, 0));
	struct ibv_sge sges[] = {sge_at(p.a, 0, 10), {.lkey = 0xdeadbeef}, {(uintptr_t)other, 100, mr->lkey}};
	struct ibv_send_wr wr = {.sg_list = sges, .num_sge = COUNT(sges), .opcode = IBV_WR_SEND};
	struct ibv_send_wr *bad;

	fill(p.a, 0, 10, PATTERN(1));
	pattern_fill(other, 100, PATTERN(1) + 10);
	post_recv(p.b, .id = 1, .length = 110);
	assert_ok(ibv_post_send(p.a->qp, &wr, &bad));
	assert_int_equal(expect_recv(p.b, 1).byte_len, 110);
	expect_data(p.b, 0, 110, PATTERN(1));
}

TEST_ROWS(inline_data_of_every_length_needs_no_mr, services)
{
	struct pair p = pair_open(row);
	uint32_t header = header_bytes(p.b);
	uint8_t data[1024];

	for (uint32_t length = 1; length <= sizeof(data); length += length < 130 ? 1 : 149) {
		pattern_fill(data, length, PATTERN(length));
		post_recv(p.b, .id = length, .length = 2000);
		post(p.a, IBV_WR_SEND, .id = length, .address = (uintptr_t)data, .length = length, .lkey = 1,
		     .flags = IBV_SEND_INLINE);
		memset(data, 0, sizeof(data));
		expect_send(p.a, length);
		assert_int_equal(expect_recv(p.b, length).byte_len, header + length);
		expect_data(p.b, header, length, PATTERN(length));
	}
}

TEST_ROWS(an_inline_list_is_copied_when_it_is_posted, reliable_services)
{
	struct pair p = pair_open(row);

	/* Until this send finds a receive, the writes wait in the queue. */
	post(p.a, IBV_WR_SEND, .unsignaled = true);
	for (size_t n = 0; n < 6; n++) {
		struct request write = {.opcode = IBV_WR_RDMA_WRITE,
					.id = n,
					.remote_offset = n * KIB,
					.flags = IBV_SEND_INLINE};

		lay_out(&write, &shapes[n]);
		fill_list(p.a, &write, PATTERN(n));
		assert_ok(post_request(p.a, &write));
		fill(p.a, 0, MIB, ZEROS);
	}
	post_recv(p.b, .id = 1);
	for (size_t n = 0; n < 6; n++) {
		expect_send(p.a, n);
		expect_data(p.b, n * KIB, lay_out(&(struct request){0}, &shapes[n]), PATTERN(n));
	}
}

static const struct options small_services[] = {
	DEFAULTS(),
	DEFAULTS(.extended = true),
	DEFAULTS(.inline_bytes = 0),
	DEFAULTS(.inline_bytes = 300, .send_sge = 2, .recv_sge = 1),
	DEFAULTS(.srq = true),
	DEFAULTS(.type = IBV_QPT_UD),
};

TEST_ROWS(inline_data_ends_at_the_returned_limit, small_services)
{
	struct pair p = pair_open(row);
	uint32_t limit = p.a->cap.max_inline_data;
	int result;

	assert_true(limit >= row->inline_bytes);
	assert_int_not_equal(try_post(p.a, IBV_WR_SEND, .length = limit + 1, .flags = IBV_SEND_INLINE), 0);
	expect_reason("inline", text("%u", limit + 1));
	result = try_post(p.a, IBV_WR_SEND, .span_count = 2, .spans = {{0, limit}, {0, 1}},
			  .flags = IBV_SEND_INLINE);
	assert_true(result == EINVAL || result == ENOMEM);
	expect_new_reason();

	fill(p.a, 0, limit, PATTERN(1));
	post_recv(p.b, .id = 1, .length = 2000);
	post(p.a, IBV_WR_SEND, .id = 2, .length = limit, .flags = IBV_SEND_INLINE);
	expect_send(p.a, 2);
	expect_recv(p.b, 1);
	expect_data(p.b, header_bytes(p.b), limit, PATTERN(1));
}

TEST_ROWS(inline_lengths_that_overflow_32_bits_are_refused, reliable_services)
{
	struct pair p = pair_open(row);

	assert_int_not_equal(try_post(p.a, IBV_WR_SEND, .span_count = 2,
				      .spans = {{0, 16}, {0, UINT32_MAX - 7}}, .flags = IBV_SEND_INLINE),
			     0);
	expect_reason("inline");
	expect_working(p.a, p.b);
}

TEST_ROWS(lists_end_at_the_returned_limits, small_services)
{
	struct pair p = pair_open(row);
	struct request request = {.opcode = IBV_WR_SEND, .id = 1};

	for (size_t i = 0; i < MAX_SPANS; i++)
		request.spans[i] = (struct span){i * 64, 1};
	request.span_count = (int)p.a->cap.max_send_sge + 1;
	assert_int_not_equal(post_request(p.a, &request), 0);
	expect_reason("SGE", text("%d", request.span_count));
	request.span_count = (int)p.b->recv_sges + 1;
	expect_refused(post_receive(p.b, &request), EINVAL);

	request.span_count--;
	request.spans[request.span_count - 1].length = 2000;
	assert_ok(post_receive(p.b, &request));
	request.spans[request.span_count - 1].length = 1;
	request.span_count = (int)p.a->cap.max_send_sge;
	assert_ok(post_request(p.a, &request));
	expect_send(p.a, 1);
	assert_int_equal(expect_recv(p.b, 1).byte_len, header_bytes(p.b) + p.a->cap.max_send_sge);
}
