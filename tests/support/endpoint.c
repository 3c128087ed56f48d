/* Creates endpoints, forwards calls to remote ones, and walks their QPs through the states. */
#include "endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

enum {
	SEND_OPS_UD = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM,
	SEND_OPS_UC = SEND_OPS_UD | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM,
	SEND_OPS_RC = SEND_OPS_UC | IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
		      IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_ATOMIC_WRITE,

	INIT_MASK = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
	PATH_MASK = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
	RESPONDER_MASK = PATH_MASK | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	REQUESTER_MASK = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			 IBV_QP_MAX_QP_RD_ATOMIC,
};

static const struct {
	uint64_t send_ops;
	int init, rtr, rts;
} kinds[] = {
	[IBV_QPT_RC] = {SEND_OPS_RC, INIT_MASK, RESPONDER_MASK, REQUESTER_MASK},
	[IBV_QPT_UC] = {SEND_OPS_UC, INIT_MASK, PATH_MASK, IBV_QP_SQ_PSN},
	[IBV_QPT_UD] = {SEND_OPS_UD, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN},
	[IBV_QPT_XRC_SEND] = {SEND_OPS_RC, INIT_MASK, PATH_MASK, REQUESTER_MASK},
	[IBV_QPT_XRC_RECV] = {0, INIT_MASK, RESPONDER_MASK, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT},
};

/* Lets the process layer carry an endpoint_function. */
struct call {
	endpoint_function *function;
	max_align_t data[];
};

struct ibv_context *open_device(void)
{
	struct ibv_device **devices = test_must(ibv_get_device_list(NULL), "ibv_get_device_list");
	struct ibv_context *context;

	if (!devices[0])
		test_fail("no RDMA device: start this program with `verbena run`");
	context = test_must(ibv_open_device(devices[0]), "ibv_open_device");
	ibv_free_device_list(devices);
	return context;
}

static struct ibv_cq *create_cq(struct endpoint *ep, uint32_t requests, struct ibv_cq_ex **cq_ex)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = ep->options.cqe ? (uint32_t)ep->options.cqe : 2 * requests + 256,
		.cq_context = ep,
		.channel = ep->channel,
		.wc_flags = IBV_WC_STANDARD_FLAGS | ep->options.wc_flags,
	};

	if (!ep->options.extended)
		return test_must(ibv_create_cq(ep->context, (int)attr.cqe, ep, ep->channel, 0),
				 "ibv_create_cq");
	*cq_ex = test_must(ibv_create_cq_ex(ep->context, &attr), "ibv_create_cq_ex");
	return ibv_cq_ex_to_cq(*cq_ex);
}

static void create_cqs(struct endpoint *ep)
{
	const struct options *options = &ep->options;

	if (options->channel)
		ep->channel = test_must(ibv_create_comp_channel(ep->context), "ibv_create_comp_channel");
	if (options->one_cq) {
		ep->recv_cq = ep->send_cq =
			create_cq(ep, options->send_wr + options->recv_wr, &ep->send_cq_ex);
		ep->recv_cq_ex = ep->send_cq_ex;
		return;
	}
	ep->send_cq = create_cq(ep, options->send_wr, &ep->send_cq_ex);
	ep->recv_cq = create_cq(ep, options->recv_wr, &ep->recv_cq_ex);
}

static void create_srq(struct endpoint *ep)
{
	struct ibv_xrcd_init_attr domain = {.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
					    .fd = ep->options.xrcd_fd,
					    .oflags = O_CREAT};
	struct ibv_srq_init_attr_ex attr = {
		.attr = {.max_wr = ep->options.recv_wr, .max_sge = ep->options.recv_sge},
		.comp_mask = IBV_SRQ_INIT_ATTR_PD,
		.pd = ep->pd,
	};

	if (ep->options.type == IBV_QPT_XRC_RECV) {
		attr.comp_mask |= IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
		attr.srq_type = IBV_SRQT_XRC;
		attr.xrcd = ep->xrcd = test_must(ibv_open_xrcd(ep->context, &domain), "ibv_open_xrcd");
		attr.cq = ep->recv_cq;
	}
	ep->srq = test_must(ibv_create_srq_ex(ep->context, &attr), "ibv_create_srq_ex");
	ep->recv_depth = attr.attr.max_wr;
	ep->recv_sges = attr.attr.max_sge;
	if (ep->xrcd)
		test_ok(ibv_get_srq_num(ep->srq, &ep->self.srqn), "ibv_get_srq_num");
}

struct ibv_qp_init_attr_ex qp_init_attr(const struct endpoint *ep)
{
	const struct options *options = &ep->options;
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = options->type,
		.send_cq = ep->send_cq,
		.recv_cq = ep->recv_cq,
		.srq = ep->srq,
		.cap = {options->send_wr, options->recv_wr, options->send_sge, options->recv_sge,
			options->inline_bytes},
		.sq_sig_all = options->sig_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = ep->pd,
	};

	if (options->type == IBV_QPT_XRC_RECV)
		return (struct ibv_qp_init_attr_ex){
			.qp_type = options->type, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = ep->xrcd};
	if (options->type == IBV_QPT_XRC_SEND)
		attr.recv_cq = NULL;
	if (options->type == IBV_QPT_XRC_SEND || ep->srq)
		attr.cap.max_recv_wr = attr.cap.max_recv_sge = 0;
	if (options->extended) {
		attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		attr.send_ops_flags = kinds[options->type].send_ops | options->send_ops;
	}
	return attr;
}

static void create_qp(struct endpoint *ep)
{
	struct ibv_qp_init_attr_ex attr = qp_init_attr(ep);

	ep->qp = test_must(ibv_create_qp_ex(ep->context, &attr), "ibv_create_qp_ex");
	ep->cap = attr.cap;
	if (!ep->srq) {
		ep->recv_depth = attr.cap.max_recv_wr;
		ep->recv_sges = attr.cap.max_recv_sge;
	}
	ep->self.qpn = ep->qp->qp_num;
	/* Close to the end, so that most tests cross the wrap of the 24-bit PSN. */
	ep->self.psn = 0xfffffe - ep->self.qpn % 5;
}

static struct endpoint *copy_of(const struct endpoint *ep)
{
	return memcpy(test_must(malloc(sizeof(*ep)), "malloc"), ep, sizeof(*ep));
}

static struct ibv_pd *alloc_pd(struct ibv_context *context, bool thread_domain)
{
	struct ibv_parent_domain_init_attr parent = {.pd = test_must(ibv_alloc_pd(context), "ibv_alloc_pd")};

	if (!thread_domain)
		return parent.pd;
	parent.td = test_must(ibv_alloc_td(context, &(struct ibv_td_init_attr){0}), "ibv_alloc_td");
	return test_must(ibv_alloc_parent_domain(context, &parent), "ibv_alloc_parent_domain");
}

static void register_buffer(struct endpoint *ep, struct ibv_pd *pd, unsigned int access)
{
	ep->mr = test_must(ibv_reg_mr(pd, ep->buffer, ep->options.bytes, access), "ibv_reg_mr");
	ep->lkey = ep->mr->lkey;
	ep->self.rkey = ep->mr->rkey;
}

struct endpoint *endpoint_open(const struct options *options)
{
	struct endpoint *ep = copy_of(&(struct endpoint){.options = *options});

	ep->context = open_device();
	ep->pd = alloc_pd(ep->context, options->thread_domain);
	ep->buffer = options->allocate(options->bytes);
	register_buffer(ep, ep->pd, options->mr_access);
	ep->self.buffer = (uintptr_t)ep->buffer;
	test_ok(ibv_query_gid(ep->context, PORT, 0, &ep->self.gid), "ibv_query_gid");
	create_cqs(ep);
	if (options->srq || options->type == IBV_QPT_XRC_RECV)
		create_srq(ep);
	create_qp(ep);
	return ep;
}

static void export_handle(struct endpoint *ep, struct endpoint *handle)
{
	*handle = *ep;
	handle->remote = ep;
}

static void open_in_peer(void *context, void *data)
{
	struct endpoint *handle = data;
	struct endpoint *ep = endpoint_open(&handle->options);

	(void)context;
	ep->progress = handle->progress;
	export_handle(ep, handle);
}

struct endpoint *endpoint_open_remote(const struct options *options)
{
	struct endpoint handle = {.options = *options, .progress = shared_memory(sizeof(*handle.progress))};
	struct peer peer = peer_start();

	peer_call(&peer, open_in_peer, NULL, &handle, sizeof(handle));
	handle.peer = peer;
	return copy_of(&handle);
}

static struct endpoint *local_sibling(const struct endpoint *ep)
{
	struct endpoint *sibling = copy_of(ep);

	sibling->ah = NULL;
	create_qp(sibling);
	return sibling;
}

static void sibling_in_peer(struct endpoint *ep, void *handle)
{
	export_handle(local_sibling(ep), handle);
}

struct endpoint *endpoint_sibling(struct endpoint *ep)
{
	struct endpoint handle = *ep;

	if (!ep->remote)
		return local_sibling(ep);
	endpoint_call(ep, sibling_in_peer, &handle, sizeof(handle));
	handle.peer = ep->peer;
	return copy_of(&handle);
}

static void destroy_qp_here(struct endpoint *ep, void *data)
{
	(void)data;
	test_ok(ep->qp ? ibv_destroy_qp(ep->qp) : 0, "ibv_destroy_qp");
	ep->qp = NULL;
}

void destroy_qp(struct endpoint *ep)
{
	endpoint_call(ep, destroy_qp_here, NULL, 0);
}

static void deregister_here(struct endpoint *ep, void *data)
{
	(void)data;
	test_ok(ep->mr ? ibv_dereg_mr(ep->mr) : 0, "ibv_dereg_mr");
	ep->mr = NULL;
}

void deregister(struct endpoint *ep)
{
	endpoint_call(ep, deregister_here, NULL, 0);
}

struct register_call {
	unsigned int access;
	bool other_pd;
	uint32_t lkey, rkey;
};

static void register_here(struct endpoint *ep, void *data)
{
	struct register_call *call = data;

	register_buffer(ep, call->other_pd ? alloc_pd(ep->context, false) : ep->pd, call->access);
	call->lkey = ep->lkey;
	call->rkey = ep->self.rkey;
}

void register_again(struct endpoint *ep, unsigned int access, bool other_pd)
{
	struct register_call call = {.access = access, .other_pd = other_pd};

	endpoint_call(ep, register_here, &call, sizeof(call));
	ep->lkey = call.lkey;
	ep->self.rkey = call.rkey;
}

static void destroy_objects(struct endpoint *ep, void *data)
{
	(void)data;
	destroy_qp(ep);
	test_ok(ep->ah ? ibv_destroy_ah(ep->ah) : 0, "ibv_destroy_ah");
	test_ok(ep->srq ? ibv_destroy_srq(ep->srq) : 0, "ibv_destroy_srq");
	test_ok(ep->xrcd ? ibv_close_xrcd(ep->xrcd) : 0, "ibv_close_xrcd");
	test_ok(ep->recv_cq != ep->send_cq ? ibv_destroy_cq(ep->recv_cq) : 0, "ibv_destroy_cq");
	test_ok(ibv_destroy_cq(ep->send_cq), "ibv_destroy_cq");
	test_ok(ep->channel ? ibv_destroy_comp_channel(ep->channel) : 0, "ibv_destroy_comp_channel");
	deregister(ep);
	test_ok(ibv_dealloc_pd(ep->pd), "ibv_dealloc_pd");
	test_ok(ibv_close_device(ep->context), "ibv_close_device");
}

void endpoint_close(struct endpoint *ep)
{
	endpoint_call(ep, destroy_objects, NULL, 0);
	free(ep);
}

static void run_call(void *ep, void *data)
{
	struct call *call = data;

	call->function(ep, call->data);
}

void endpoint_begin(struct endpoint *ep, endpoint_function *function, const void *data, size_t size)
{
	struct call *call = test_must(calloc(1, sizeof(*call) + size), "calloc");

	call->function = function;
	if (size)
		memcpy(call->data, data, size);
	peer_begin(&ep->peer, run_call, ep->remote, call, sizeof(*call) + size);
	free(call);
}

void endpoint_finish(struct endpoint *ep, void *data, size_t size)
{
	struct call *call = test_must(malloc(sizeof(*call) + size), "malloc");

	peer_finish(&ep->peer, call, sizeof(*call) + size);
	if (size)
		memcpy(data, call->data, size);
	free(call);
}

void endpoint_call(struct endpoint *ep, endpoint_function *function, void *data, size_t size)
{
	if (!ep->remote) {
		function(ep, data);
		return;
	}
	endpoint_begin(ep, function, data, size);
	endpoint_finish(ep, data, size);
}

struct ibv_ah_attr route_to(union ibv_gid gid)
{
	return (struct ibv_ah_attr){.is_global = 1, .grh = {.dgid = gid, .hop_limit = 64}, .port_num = PORT};
}

struct transition transition_to(const struct endpoint *ep, enum ibv_qp_state state)
{
	const struct options *options = &ep->options;
	struct transition transition = {.mask = IBV_QP_STATE};

	transition.attr = (struct ibv_qp_attr){
		.qp_state = state,
		.port_num = PORT,
		.qkey = QKEY,
		.qp_access_flags = options->qp_access,
		.ah_attr = route_to(ep->target.gid),
		.path_mtu = options->mtu,
		.dest_qp_num = ep->target.qpn,
		.rq_psn = ep->target.psn,
		.max_dest_rd_atomic = options->dest_rd_atomic,
		.min_rnr_timer = options->min_rnr_timer,
		.sq_psn = ep->self.psn,
		.timeout = options->timeout,
		.retry_cnt = options->retry_cnt,
		.rnr_retry = options->rnr_retry,
		.max_rd_atomic = options->rd_atomic,
	};
	if (state == IBV_QPS_INIT)
		transition.mask |= kinds[options->type].init;
	if (state == IBV_QPS_RTR)
		transition.mask |= kinds[options->type].rtr;
	if (state == IBV_QPS_RTS)
		transition.mask |= kinds[options->type].rts;
	return transition;
}

struct modify_call {
	struct transition transition;
	int result;
};

static void modify_here(struct endpoint *ep, void *data)
{
	struct modify_call *call = data;

	call->result = ibv_modify_qp(ep->qp, &call->transition.attr, call->transition.mask);
}

int try_modify(struct endpoint *ep, struct transition transition)
{
	struct modify_call call = {.transition = transition};

	endpoint_call(ep, modify_here, &call, sizeof(call));
	return call.result;
}

void move_to(struct endpoint *ep, enum ibv_qp_state state)
{
	test_ok(try_modify(ep, transition_to(ep, state)), "ibv_modify_qp");
}

void bring_up(struct endpoint *ep, enum ibv_qp_state state)
{
	for (enum ibv_qp_state next = IBV_QPS_INIT; next <= state; next++)
		move_to(ep, next);
}

static void query_here(struct endpoint *ep, void *attr)
{
	const int every_attribute = 2 * IBV_QP_DEST_QPN - 1;
	struct ibv_qp_init_attr init;

	test_ok(ibv_query_qp(ep->qp, attr, every_attribute, &init), "ibv_query_qp");
}

struct ibv_qp_attr query_qp(struct endpoint *ep)
{
	struct ibv_qp_attr attr;

	memset(&attr, 0, sizeof(attr));
	endpoint_call(ep, query_here, &attr, sizeof(attr));
	return attr;
}

static void connect_here(struct endpoint *ep, void *target)
{
	struct ibv_ah_attr route;

	ep->target = *(struct address *)target;
	bring_up(ep, IBV_QPS_RTS);
	if (ep->options.type != IBV_QPT_UD)
		return;
	route = route_to(ep->target.gid);
	test_ok(ep->ah ? ibv_destroy_ah(ep->ah) : 0, "ibv_destroy_ah");
	ep->ah = test_must(ibv_create_ah(ep->pd, &route), "ibv_create_ah");
}

void connect_to(struct endpoint *ep, struct address target)
{
	ep->target = target;
	endpoint_call(ep, connect_here, &target, sizeof(target));
}

void connect_both(struct endpoint *a, struct endpoint *b)
{
	connect_to(a, b->self);
	connect_to(b, a->self);
}

void reconnect(struct pair pair)
{
	move_to(pair.a, IBV_QPS_RESET);
	move_to(pair.b, IBV_QPS_RESET);
	connect_both(pair.a, pair.b);
}

static struct pair connected(struct endpoint *a, struct endpoint *b)
{
	connect_both(a, b);
	return (struct pair){a, b};
}

static struct options responder_options(const struct options *options)
{
	struct options responder = *options;

	if (responder.type == IBV_QPT_XRC_SEND)
		responder.type = IBV_QPT_XRC_RECV;
	return responder;
}

struct pair pair_open_with(const struct options *a, const struct options *b)
{
	/* First, so that the peer does not inherit the context of `a`. */
	struct endpoint *remote = endpoint_open_remote(b);

	return connected(endpoint_open(a), remote);
}

struct pair pair_open(const struct options *options)
{
	struct options responder = responder_options(options);

	return pair_open_with(options, &responder);
}

struct pair pair_open_local(const struct options *options)
{
	struct options responder = responder_options(options);

	return connected(endpoint_open(options), endpoint_open(&responder));
}

struct pair pair_sibling(struct pair pair)
{
	return connected(endpoint_sibling(pair.a), endpoint_sibling(pair.b));
}
