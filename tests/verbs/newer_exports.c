/* Verbs of releases newer than the installed one, looked up as a program built for them would bind. */
#include "support/test.h"

#include <dlfcn.h>

struct ibv_buf;

/* struct ibv_mr_init_attr, up to the last field that these tests set. */
struct mr_request {
	size_t length;
	int access;
	uint64_t comp_mask, iova;
	void *addr;
};

enum { HAS_IOVA = 1, HAS_ADDR = 2, HAS_FD = 4, HAS_FD_OFFSET = 8, HAS_DMAH = 16 };

static void *verb(const char *name, const char *version)
{
	return must(dlvsym(RTLD_DEFAULT, name, version));
}

static void expect_unsupported(const void *object)
{
	assert_null(object);
	assert_int_equal(errno, EOPNOTSUPP);
	errno = 0;
}

TEST(feature_probes_fail_silently)
{
	void *(*alloc_dmah)(struct ibv_context *, void *) = verb("ibv_alloc_dmah", "IBVERBS_1.15");
	void *(*create_counter)(struct ibv_context *, void *) = verb("ibv_create_comp_cntr", "IBVERBS_1.18");
	struct endpoint *ep = endpoint_open(OPTIONS());
	uint64_t attr[8] = {0};
	struct ibv_ece ece = {0};

	expect_unsupported(ibv_reg_dmabuf_mr(ep->pd, 0, 4096, 0, -1, 0));
	expect_unsupported(alloc_dmah(ep->context, attr));
	expect_unsupported(create_counter(ep->context, attr));
	assert_int_equal(ibv_query_ece(ep->qp, &ece), EOPNOTSUPP);
	assert_int_equal(ibv_set_ece(ep->qp, &ece), EOPNOTSUPP);
}

TEST(reg_mr_ex_registers_an_address_at_its_iova)
{
	struct ibv_mr *(*reg_mr_ex)(struct ibv_pd *, struct mr_request *) =
		verb("ibv_reg_mr_ex", "IBVERBS_1.15");
	struct pair p = pair_open_local(OPTIONS());
	struct mr_request request = {4 * KIB, FULL_ACCESS, HAS_ADDR | HAS_IOVA, GIB, p.b->buffer};
	struct ibv_mr *mr = must(reg_mr_ex(p.b->pd, &request));

	fill(p.a, 0, 100, PATTERN(1));
	post(p.a, IBV_WR_RDMA_WRITE, .id = 1, .length = 100, .remote_address = GIB + 8, .rkey = mr->rkey);
	expect_send(p.a, 1);
	expect_data(p.b, 8, 100, PATTERN(1));

	request.comp_mask = HAS_ADDR | HAS_DMAH;
	expect_unsupported(reg_mr_ex(p.b->pd, &request));
	request.comp_mask = HAS_FD | HAS_FD_OFFSET | HAS_IOVA;
	expect_unsupported(reg_mr_ex(p.b->pd, &request));
	request.comp_mask = HAS_ADDR | HAS_FD;
	expect_not_created(reg_mr_ex(p.b->pd, &request), EINVAL);
	request.comp_mask = 0;
	expect_not_created(reg_mr_ex(p.b->pd, &request), EINVAL);
}

TEST(a_buffer_is_registered_within_its_bounds_and_pd)
{
	void *(*alloc_buf)(struct ibv_pd *, size_t, struct ibv_buf **) =
		verb("ibv_alloc_buf", "IBVERBS_1.17");
	struct ibv_mr *(*reg_buf_mr)(struct ibv_pd *, struct ibv_buf *, void *, size_t, int) =
		verb("ibv_reg_buf_mr", "IBVERBS_1.17");
	void (*free_buf)(struct ibv_buf *) = verb("ibv_free_buf", "IBVERBS_1.17");
	int (*export_fd)(struct ibv_buf *) = verb("ibv_export_buf_dmabuf_fd", "IBVERBS_1.18");
	struct pair p = pair_open_local(OPTIONS());
	struct ibv_buf *buf;
	char *start = must(alloc_buf(p.b->pd, 1000, &buf));
	struct ibv_mr *mr = must(reg_buf_mr(p.b->pd, buf, start + 900, 100, FULL_ACCESS));

	fill(p.a, 0, 100, PATTERN(1));
	post(p.a, IBV_WR_RDMA_WRITE, .id = 1, .length = 100, .remote_address = (uintptr_t)start + 900,
	     .rkey = mr->rkey);
	expect_send(p.a, 1);
	pattern_check(start + 900, 100, PATTERN(1));

	expect_not_created(reg_buf_mr(p.b->pd, buf, start + 900, 101, 0), EINVAL);
	expect_not_created(reg_buf_mr(p.b->pd, buf, start - 1, 100, 0), EINVAL);
	expect_not_created(reg_buf_mr(p.a->pd, buf, start, 100, 0), EINVAL);
	assert_int_equal(export_fd(buf), -1);
	assert_int_equal(errno, ENODATA);
	assert_ok(ibv_dereg_mr(mr));
	free_buf(buf);
}
