/* The order in which bytes land, although a small message may wait for the poll that scatters it. */
#include <sys/mman.h>

#include "support/test.h"

static const struct {
	uint32_t length;
	void *(*allocate)(size_t bytes);
} writes[] = {
	{9, private_memory}, {200, private_memory}, {5000, private_memory}, {300000, private_memory},
	{9, memfd_memory},   {200, memfd_memory},   {5000, memfd_memory},   {300000, memfd_memory},
};

static void post_and_complete(struct endpoint *ep, void *request)
{
	assert_ok(post_request(ep, request));
	expect_send(ep, 0);
}

/* Spins hard at first: a byte that is early is so for nanoseconds. */
__attribute__((no_sanitize("thread"))) static void await_byte(const uint8_t *byte)
{
	uint64_t deadline = deadline_in(PATIENCE_MS);

	for (uint32_t spins = 0; !__atomic_load_n(byte, __ATOMIC_ACQUIRE); spins++)
		if (spins > 200000 && !before(deadline))
			test_fail("the byte never came");
}

TEST_ROWS(the_last_byte_of_a_write_lands_last_while_the_target_calls_nothing, writes)
{
	struct pair p = pair_open(OPTIONS(.bytes = MIB, .allocate = row->allocate));
	struct request write = {.opcode = IBV_WR_RDMA_WRITE, .length = row->length};

	fill(p.b, 0, row->length, PATTERN(1));
	for (uint32_t round = sized(50, 5000); round; round--) {
		const uint8_t *start = p.a->buffer + round % 64;

		fill(p.a, 0, row->length + 64, ZEROS);
		write.remote_offset = round % 64;
		endpoint_begin(p.b, post_and_complete, &write, sizeof(write));
		await_byte(start + row->length - 1);
		assert_int_not_equal(start[0], 0);
		assert_int_not_equal(start[row->length - 2], 0);
		pattern_check(start, row->length, PATTERN(1));
		endpoint_finish(p.b, &write, sizeof(write));
	}
}

static void write_then_flag(struct endpoint *ep, void *length)
{
	struct ibv_sge sges[2];
	struct ibv_send_wr data = build_send(ep,
					     &(struct request){.opcode = IBV_WR_RDMA_WRITE,
							       .length = *(uint32_t *)length,
							       .remote_offset = 1},
					     &sges[0]);
	struct ibv_send_wr flag =
		build_send(ep, &(struct request){.opcode = IBV_WR_RDMA_WRITE, .length = 1}, &sges[1]);

	data.next = &flag;
	assert_ok(ibv_post_send(ep->qp, &data, &(struct ibv_send_wr *){NULL}));
	expect_send(ep, 0);
	expect_send(ep, 0);
}

TEST_ROWS(a_write_is_visible_before_the_next_one, writes)
{
	struct pair p = pair_open(OPTIONS(.bytes = MIB, .allocate = row->allocate));
	uint32_t length = row->length;

	fill(p.b, 0, length, PATTERN(1));
	for (uint32_t round = sized(50, 5000); round; round--) {
		fill(p.a, 0, 1 + length, ZEROS);
		endpoint_begin(p.b, write_then_flag, &length, sizeof(length));
		await_byte(p.a->buffer);
		assert_int_not_equal(p.a->buffer[length], 0);
		expect_data(p.a, 1, length, PATTERN(1));
		endpoint_finish(p.b, &length, sizeof(length));
	}
}

static const uint32_t lengths[] = {8, 200, 4000, 60000};

/* `b` sends PATTERN(1) to the start of the buffer of `a`, which has not polled yet. */
static struct pair with_unpolled_message(uint32_t length)
{
	struct pair p = pair_open(OPTIONS());

	fill(p.b, 0, length, PATTERN(1));
	post_recv(p.a, .id = 1, .length = length);
	post(p.b, IBV_WR_SEND, .length = length);
	expect_send(p.b, 0);
	return p;
}

TEST_ROWS(a_write_lands_on_top_of_an_earlier_message, lengths)
{
	struct pair p = with_unpolled_message(*row);

	register_again(p.a, FULL_ACCESS, false);
	fill(p.b, 0, 3, PATTERN(2));
	post(p.b, IBV_WR_RDMA_WRITE, .length = 3, .remote_offset = *row - 3, .rkey = p.a->self.rkey);
	expect_send(p.b, 0);
	expect_recv(p.a, 1);
	expect_data(p.a, 0, *row - 3, PATTERN(1));
	expect_data(p.a, *row - 3, 3, PATTERN(2));
}

TEST_ROWS(a_read_and_an_atomic_see_an_earlier_message, lengths)
{
	struct pair p = with_unpolled_message(*row);
	uint64_t word = load_word(p.b, 0);

	post(p.b, IBV_WR_RDMA_READ, .offset = 64 * KIB, .length = *row);
	expect_send(p.b, 0);
	expect_data(p.b, 64 * KIB, *row, PATTERN(1));

	p = with_unpolled_message(*row);
	post(p.b, IBV_WR_ATOMIC_FETCH_AND_ADD, .offset = 64 * KIB, .length = 8, .compare_add = 1);
	expect_send(p.b, 0);
	expect_recv(p.a, 1);
	assert_int_equal(load_word(p.b, 64 * KIB), word);
	assert_int_equal(load_word(p.a, 0), word + 1);
}

TEST_ROWS(a_long_message_lands_on_top_of_an_earlier_one, lengths)
{
	struct pair p = with_unpolled_message(*row);

	fill(p.b, 0, 100000, PATTERN(2));
	post_recv(p.a, .id = 2, .length = 100000);
	post(p.b, IBV_WR_SEND, .length = 100000);
	expect_send(p.b, 0);
	expect_recv(p.a, 1);
	expect_recv(p.a, 2);
	expect_data(p.a, 0, 100000, PATTERN(2));
}

TEST_ROWS(a_message_is_in_place_after_deregistration_and_not_written_again, lengths)
{
	struct pair p = with_unpolled_message(*row);

	deregister(p.a);
	expect_data(p.a, 0, *row, PATTERN(1));
	fill(p.a, 0, *row, ZEROS);
	assert_int_equal(expect_recv(p.a, 1).byte_len, *row);
	expect_data(p.a, 0, *row, ZEROS);
}

TEST_ROWS(a_message_is_in_place_after_a_reset_or_the_end_of_its_qp, lengths)
{
	struct pair p = with_unpolled_message(*row);

	move_to(p.a, IBV_QPS_RESET);
	expect_data(p.a, 0, *row, PATTERN(1));
	p = with_unpolled_message(*row);
	destroy_qp(p.a);
	expect_data(p.a, 0, *row, PATTERN(1));
}

static void (*const teardowns[])(struct endpoint *ep) = {deregister, destroy_qp};

TEST_ROWS(a_buffer_can_be_unmapped_before_its_mr_and_qp_go, teardowns)
{
	struct pair p = with_unpolled_message(200);

	assert_ok(munmap(p.a->buffer, p.a->options.bytes));
	(*row)(p.a);
}

TEST(a_message_that_cannot_land_takes_its_qp_to_the_error_state)
{
	struct pair p = with_unpolled_message(200);

	post_recv(p.a, .id = 2, .length = 8);
	assert_ok(mprotect(p.a->buffer, p.a->options.bytes, PROT_NONE));
	deregister(p.a);
	expect_recv_status(p.a, 1, IBV_WC_LOC_PROT_ERR);
	expect_state(p.a, IBV_QPS_ERR);
	expect_recv_status(p.a, 2, IBV_WC_WR_FLUSH_ERR);
}

TEST_ROWS(a_message_survives_the_error_state, lengths)
{
	struct pair p = with_unpolled_message(*row);

	move_to(p.a, IBV_QPS_ERR);
	expect_recv(p.a, 1);
	expect_data(p.a, 0, *row, PATTERN(1));
}
