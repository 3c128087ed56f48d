/* Thread domains, parent domains, and objects that one process imports from another. */
#include <fcntl.h>

#include "support/test.h"

static const struct options in_thread_domains[] = {
	DEFAULTS(.thread_domain = true),
	DEFAULTS(.thread_domain = true, .extended = true),
	DEFAULTS(.thread_domain = true, .srq = true),
	DEFAULTS(.thread_domain = true, .type = IBV_QPT_UD),
};

TEST_ROWS(a_parent_domain_serves_as_a_pd, in_thread_domains)
{
	struct pair p = pair_open(row);

	for (int i = 0; i < 100; i++) {
		expect_working(p.a, p.b);
		expect_working(p.b, p.a);
	}
	endpoint_close(p.a);
}

TEST(a_parent_domain_shares_the_keys_of_its_pd_and_holds_its_parts)
{
	struct pair p = pair_open(OPTIONS());
	struct ibv_parent_domain_init_attr attr = {
		.pd = p.a->pd, .td = must(ibv_alloc_td(p.a->context, &(struct ibv_td_init_attr){0}))};
	struct ibv_cq_init_attr_ex cq_attr = {
		.cqe = 10,
		.comp_mask = IBV_CQ_INIT_ATTR_MASK_PD | IBV_CQ_INIT_ATTR_MASK_FLAGS,
		.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED,
	};
	struct endpoint inner = *p.a;
	struct pair q;

	inner.pd = cq_attr.parent_domain = must(ibv_alloc_parent_domain(p.a->context, &attr));
	inner.send_cq = ibv_cq_ex_to_cq(must(ibv_create_cq_ex(p.a->context, &cq_attr)));
	q = pair_sibling((struct pair){&inner, p.b});
	expect_working(q.a, q.b);
	expect_refused(ibv_dealloc_pd(inner.pd), EBUSY);
	destroy_qp(q.a);
	expect_refused(ibv_dealloc_pd(inner.pd), EBUSY);
	assert_ok(ibv_destroy_cq(inner.send_cq));

	destroy_qp(p.a);
	deregister(p.a);
	expect_refused(ibv_dealloc_td(attr.td), EBUSY);
	expect_refused(ibv_dealloc_pd(attr.pd), EBUSY);
	assert_ok(ibv_dealloc_pd(inner.pd));
	assert_ok(ibv_dealloc_td(attr.td));
	endpoint_close(p.a);
}

TEST(a_parent_domain_takes_the_newest_flags_and_no_more)
{
	enum { ALLOW_CC_UNPROTECTED_ALLOC = 1 << 2 };
	struct ibv_context *context = open_device();
	struct ibv_parent_domain_init_attr attr = {.pd = must(ibv_alloc_pd(context)),
						   .comp_mask = ALLOW_CC_UNPROTECTED_ALLOC};

	assert_ok(ibv_dealloc_pd(must(ibv_alloc_parent_domain(context, &attr))));
	attr.comp_mask <<= 1;
	expect_not_created(ibv_alloc_parent_domain(context, &attr), EINVAL);
}

TEST(a_parent_domain_needs_a_pd)
{
	expect_not_created(ibv_alloc_parent_domain(open_device(), &(struct ibv_parent_domain_init_attr){0}),
			   EINVAL);
}

/* An endpoint on an imported context, PD and MR, whose bytes are those of `owner`. */
static struct endpoint *import_from(const struct endpoint *owner, uint32_t pd_handle, uint32_t mr_handle,
				    int cmd_fd)
{
	struct endpoint ep = {.options = owner->options, .self = owner->self};

	ep.context = must(ibv_import_device(cmd_fd));
	ep.pd = must(ibv_import_pd(ep.context, pd_handle));
	ep.mr = must(ibv_import_mr(ep.pd, mr_handle));
	assert_int_equal(ep.mr->lkey, owner->lkey);
	assert_int_equal(ep.mr->rkey, owner->self.rkey);
	assert_int_equal(ep.mr->length, owner->options.bytes);
	assert_null(ep.mr->addr);
	ep.lkey = ep.mr->lkey;
	ep.send_cq = ep.recv_cq = must(ibv_create_cq(ep.context, 10, NULL, NULL, 0));
	return endpoint_sibling(&ep);
}

static void copy_through_imports(void *argument)
{
	const struct endpoint *owner = argument;
	struct endpoint *ep =
		import_from(owner, owner->pd->handle, owner->mr->handle, dup(owner->context->cmd_fd));

	connect_to(ep, ep->self);
	post(ep, IBV_WR_RDMA_WRITE, .id = 1, .length = 100, .remote_offset = 1000);
	expect_send(ep, 1);
	post_recv(ep, .id = 2, .offset = 2000, .length = 100);
	post(ep, IBV_WR_SEND, .length = 100, .unsignaled = true);
	expect_recv(ep, 2);
	ibv_unimport_mr(ep->mr);
	ibv_unimport_pd(ep->pd); /* before its QP goes, as pyverbs does */
	destroy_qp(ep);
	assert_ok(ibv_destroy_cq(ep->send_cq));
	assert_ok(ibv_close_device(ep->context));
}

static const bool in_another_process[] = {false, true};

TEST_ROWS(an_imported_mr_names_the_memory_of_its_owner_and_outlives_the_import, in_another_process)
{
	struct pair p = pair_open(OPTIONS());

	fill(p.a, 0, 100, PATTERN(1));
	if (*row)
		process_join(process_start(copy_through_imports, p.a));
	else
		copy_through_imports(p.a);
	expect_data(p.a, 1000, 100, PATTERN(1));
	expect_data(p.a, 2000, 100, PATTERN(1));
	expect_working(p.b, p.a);
	endpoint_close(p.a);
}

TEST(an_import_keeps_the_objects_alive_and_can_destroy_them)
{
	struct endpoint *owner = endpoint_open(OPTIONS());
	struct endpoint *ep =
		import_from(owner, owner->pd->handle, owner->mr->handle, dup(owner->context->cmd_fd));

	destroy_qp(owner);
	assert_ok(ibv_close_device(owner->context));
	connect_to(ep, ep->self);
	post(ep, IBV_WR_RDMA_WRITE, .id = 1, .length = 8, .remote_offset = 8);
	expect_send(ep, 1);
	deregister(ep);
	post(ep, IBV_WR_RDMA_WRITE, .id = 2, .length = 8, .remote_offset = 8);
	expect_send_status(ep, 2, IBV_WC_LOC_PROT_ERR);
	endpoint_close(ep);
}

TEST(only_what_exists_can_be_imported)
{
	struct endpoint *ep = endpoint_open(OPTIONS());
	struct ibv_context *context = must(ibv_import_device(dup(ep->context->cmd_fd)));
	struct ibv_pd *pd = must(ibv_import_pd(context, ep->pd->handle));
	uint32_t mr_handle = ep->mr->handle;

	assert_null(ibv_import_device(open("/dev/null", O_RDWR)));
	expect_new_reason();
	assert_null(ibv_import_pd(context, 0xabcdef));
	expect_new_reason();
	assert_null(ibv_import_mr(must(ibv_alloc_pd(context)), mr_handle));
	expect_new_reason();
	deregister(ep);
	assert_null(ibv_import_mr(pd, mr_handle));
	expect_new_reason();
}
