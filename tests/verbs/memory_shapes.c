/* Page sizes and hop numbers: the layouts that settings give, and traffic between peers that differ. */
#include "support/regions.h"
#include "support/status.h"
#include "support/test.h"

#define EVERY_KIND(key) "WQE_" key " CQE_" key " PBL_" key " SRQ_" key " IDX_" key " EQE_" key " "

static const char *const shapes[] = {
	"",
	EVERY_KIND("HOPS=0"),
	EVERY_KIND("HOPS=1") "MR_LARGEPAGE=off",
	EVERY_KIND("HOPS=2") EVERY_KIND("BA_PAGE=4K") "MR_LARGEPAGE=off",
	EVERY_KIND("HOPS=3") EVERY_KIND("BA_PAGE=4K") "MR_LARGEPAGE=off",
	EVERY_KIND("HOPS=0") EVERY_KIND("PAGE=16K"),
	EVERY_KIND("HOPS=1") EVERY_KIND("PAGE=8K") EVERY_KIND("BA_PAGE=128M"),
	EVERY_KIND("HOPS=2") EVERY_KIND("PAGE=64K") "MR_LARGEPAGE=off",
	EVERY_KIND("HOPS=3") EVERY_KIND("PAGE=2M") EVERY_KIND("BA_PAGE=1M"),
	EVERY_KIND("PAGE=128M"),
	"WQE_SQ_HOPS=0 WQE_SGE_HOPS=3 WQE_RQ_HOPS=1",
	"WQE_SQ_HOPS=1 WQE_SGE_HOPS=0 WQE_RQ_HOPS=3 PAGE_SIZES=64K,1M",
};

enum { DEPTH = 2048, SLOT_BYTES = 1500, ROOM = DEPTH * SLOT_BYTES };

/* Fills every queue, so that each of its pages is used. Three SGEs reach into the extended ring. */
static void send_a_lap(struct endpoint *from, struct endpoint *to, uint64_t pattern)
{
	fill(from, 0, ROOM, pattern);
	for (size_t i = 0; i < DEPTH; i++)
		post_recv(to, .id = i, .offset = i * SLOT_BYTES, .length = SLOT_BYTES);
	for (size_t i = 0, at = 0; i < DEPTH; i++, at += SLOT_BYTES)
		post(from, IBV_WR_SEND, .id = i, .span_count = 3,
		     .spans = {{at, 500}, {at + 500, 500}, {at + 1000, 500}});
	for (size_t i = 0; i < DEPTH; i++) {
		expect_send(from, i);
		expect_recv(to, i);
	}
	expect_data(to, 0, ROOM, pattern);
}

TEST_ROWS(peers_of_unlike_shapes_carry_every_kind_of_traffic, shapes)
{
	size_t index = row - shapes;
	const char *theirs = shapes[(index + 5) % COUNT(shapes)];
	struct options options = DEFAULTS(.bytes = ROOM, .send_wr = DEPTH, .recv_wr = DEPTH, .channel = true);
	struct pair p;

	use_settings(theirs, true);
	p.b = endpoint_open_remote(&options);
	use_settings(theirs, false);
	use_settings(*row, true);
	options.srq = true;
	options.allocate = index % 2 ? memfd_memory : private_memory;
	p.a = endpoint_open(&options);
	connect_both(p.a, p.b);

	assert_ok(ibv_req_notify_cq(p.a->recv_cq, 0));
	send_a_lap(p.a, p.b, PATTERN(100));
	send_a_lap(p.b, p.a, PATTERN(101));
	expect_notification(p.a, p.a->recv_cq);
	expect_working(p.a, p.b);
	expect_working(p.b, p.a);
	expect_reachable(p, TARGET(p.a->mr->rkey, p.a->buffer + 1, ROOM - 1), p.a->buffer + 1);
	post(p.b, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = 1, .length = 8, .remote_offset = ROOM - 8);
	expect_send(p.b, 1);
	assert_int_equal(load_word(p.b, 0), load_word(p.a, ROOM - 8));
	endpoint_close(p.a);
	endpoint_close(p.b);
}

struct layout {
	uint64_t page_size, entries, ba_page_size, hops, table_bytes;
};

static void expect_layout(json_t *object, uint64_t length, struct layout layout)
{
	assert_int_equal(status_number(object, "length"), length);
	assert_int_equal(status_number(object, "page_size"), layout.page_size);
	assert_int_equal(status_number(object, "entries"), layout.entries);
	assert_int_equal(status_number(object, "ba_page_size"), layout.ba_page_size);
	assert_int_equal(status_number(object, "hops"), layout.hops);
	assert_int_equal(status_number(object, "table_bytes"), layout.table_bytes);
}

static const struct {
	const char *settings;
	size_t offset, length;
	struct layout layout;
} mr_layouts[] = {
	{"", 0, 4 * KIB, {4 * KIB, 1, 16 * KIB, 2, 16}},
	{"", 1, 4 * KIB, {4 * KIB, 2, 16 * KIB, 2, 24}},
	{"", 0, 40 * MIB, {16 * MIB, 3, 16 * KIB, 2, 32}},
	{"", 15 * MIB, 40 * MIB, {16 * MIB, 4, 16 * KIB, 2, 40}},
	{"PAGE_SIZES=4K,64K,1M", 0, 40 * MIB, {MIB, 40, 4 * KIB, 2, 8 * 41}},
	{"PAGE_SIZES=4K,64K", 0, 40 * MIB, {64 * KIB, 640, 4 * KIB, 2, 8 * 642}},
	{"MR_LARGEPAGE=off", 0, 40 * MIB, {4 * KIB, 10240, 16 * KIB, 2, 8 * 10245}},
	{"MR_LARGEPAGE=off", 0, 20 * GIB, {4 * KIB, 5242880, 32 * KIB, 2, 8 * (5242880 + 1280)}},
	{"MR_LARGEPAGE=off PBL_HOPS=1", 0, 40 * MIB, {4 * KIB, 10240, 128 * KIB, 1, 8 * 10240}},
	{"MR_LARGEPAGE=off PBL_HOPS=0", 0, 40 * MIB, {4 * KIB, 10240, 16 * KIB, 0, 0}},
};

TEST_ROWS(an_mr_has_the_layout_of_its_length_and_settings, mr_layouts)
{
	use_settings(row->settings, true);

	struct pair p = pair_open(OPTIONS());
	uint8_t *memory = aligned_memory(row->offset + row->length) + row->offset;
	struct ibv_mr *mr = must(ibv_reg_mr(p.a->pd, memory, row->length, FULL_ACCESS));
	uint8_t *end = memory + row->length - 100;

	expect_layout(status_of_mr(p.a, mr), row->length, row->layout);
	expect_reachable(p, TARGET(mr->rkey, end, 100), end);
}

static const struct options deep_qp =
	DEFAULTS(.send_wr = 32 * KIB, .send_sge = 6, .recv_wr = 32 * KIB, .recv_sge = 2, .inline_bytes = 0);

static const struct {
	const char *settings;
	uint64_t ba_page_size;
} masks[] = {{"", 8 * KIB}, {"PAGE_SIZES=4K,64K", 64 * KIB}};

/* Its regions take 1 + 512 + 1 root entries, and a 4K page holds 512. */
TEST_ROWS(a_deep_qp_gets_the_first_ba_page_that_fits, masks)
{
	use_settings(row->settings, true);

	struct pair p = pair_open(&deep_qp);
	json_t *qp = status_find(p.a, "qps", "qpn", p.a->self.qpn);

	expect_layout(status_buffer(qp, "sq"), 2 * MIB,
		      (struct layout){4 * KIB, 512, row->ba_page_size, 2, 8 * 513});
	expect_layout(status_buffer(qp, "sge"), 2 * MIB,
		      (struct layout){4 * KIB, 512, row->ba_page_size, 1, 8 * 512});
	expect_layout(status_buffer(qp, "rq"), MIB,
		      (struct layout){4 * KIB, 256, row->ba_page_size, 2, 8 * 257});
	expect_working(p.a, p.b);
}

TEST(what_no_ba_page_fits_is_refused_with_erange)
{
	use_settings("PAGE_SIZES=4K", true);

	struct pair p = pair_open(OPTIONS());
	struct ibv_device_attr device;
	uint8_t *memory = private_memory(GIB + 1);

	assert_ok(ibv_query_device(p.a->context, &device));
	assert_int_equal(device.page_size_cap, 4 * KIB);
	p.a->options = deep_qp;

	struct ibv_qp_init_attr_ex attr = qp_init_attr(p.a);

	expect_not_created(ibv_create_qp_ex(p.a->context, &attr), ERANGE);
	expect_reason("514 root entries", "512", "page_sizes");
	expect_not_created(ibv_create_cq(p.a->context, 1 << 16, NULL, NULL, 0), ERANGE);
	expect_not_created(ibv_reg_mr(p.a->pd, memory, GIB + 1, 0), ERANGE);
	must(ibv_reg_mr(p.a->pd, memory, GIB, 0));
	expect_working(p.a, p.b);
}
