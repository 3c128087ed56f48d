/* Turns a struct request into either posting interface, and reads completions through either polling one. */
#include "traffic.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "pattern.h"
#include "reasons.h"

struct post_call {
	struct request request;
	int result;
};

struct poll_call {
	enum queue queue;
	unsigned int wait_ms;
	bool found;
	struct ibv_wc wc;
};

struct event_call {
	int wait_ms;
	bool found;
	struct ibv_async_event event;
};

struct buffer_call {
	size_t offset, length;
	uint64_t value;
};

struct ibv_sge sge_at(const struct endpoint *ep, size_t offset, uint32_t length)
{
	return (struct ibv_sge){.addr = ep->self.buffer + offset, .length = length, .lkey = ep->lkey};
}

static uint64_t or_default(uint64_t value, uint64_t fallback)
{
	return value ? value : fallback;
}

static int build_sges(const struct endpoint *ep, const struct request *request, struct ibv_sge *sges)
{
	const struct span only = {request->offset, request->length};
	const struct span *spans = request->span_count ? request->spans : &only;
	int count = request->span_count ? request->span_count : only.length != 0;

	for (int i = 0; i < count; i++)
		sges[i] = (struct ibv_sge){
			.addr = or_default(request->address, ep->self.buffer) + spans[i].offset,
			.length = spans[i].length,
			.lkey = (uint32_t)or_default(request->lkey, ep->lkey),
		};
	return count;
}

struct ibv_send_wr build_send(const struct endpoint *ep, const struct request *request, struct ibv_sge *sges)
{
	uint64_t address = or_default(request->remote_address, ep->target.buffer) + request->remote_offset;
	uint32_t rkey = (uint32_t)or_default(request->rkey, ep->target.rkey);
	bool invalidates = request->opcode == IBV_WR_SEND_WITH_INV || request->opcode == IBV_WR_LOCAL_INV;
	struct ibv_send_wr wr = {
		.wr_id = request->id,
		.sg_list = sges,
		.num_sge = build_sges(ep, request, sges),
		.opcode = request->opcode,
		.send_flags = request->flags | (request->unsignaled ? 0 : IBV_SEND_SIGNALED),
		.imm_data = invalidates ? request->imm : htonl(request->imm),
		.qp_type.xrc.remote_srqn = (uint32_t)or_default(request->srqn, ep->target.srqn),
	};

	if (ep->options.type == IBV_QPT_UD) {
		wr.wr.ud.ah = ep->ah;
		wr.wr.ud.remote_qpn = (uint32_t)or_default(request->qpn, ep->target.qpn);
		wr.wr.ud.remote_qkey = (uint32_t)or_default(request->qkey, QKEY);
	} else if (wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.remote_addr = address;
		wr.wr.atomic.rkey = rkey;
		wr.wr.atomic.compare_add = request->compare_add;
		wr.wr.atomic.swap = request->swap;
	} else {
		wr.wr.rdma.remote_addr = address;
		wr.wr.rdma.rkey = rkey;
	}
	return wr;
}

static void *sge_pointer(const struct ibv_sge *sge)
{
	return (void *)(uintptr_t)sge->addr; /* NOLINT(performance-no-int-to-ptr) */
}

static void set_operation(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	switch (wr->opcode) {
	case IBV_WR_SEND:
		ibv_wr_send(qp);
		break;
	case IBV_WR_SEND_WITH_IMM:
		ibv_wr_send_imm(qp, wr->imm_data);
		break;
	case IBV_WR_RDMA_WRITE:
		ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		break;
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		ibv_wr_rdma_write_imm(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, wr->imm_data);
		break;
	case IBV_WR_RDMA_READ:
		ibv_wr_rdma_read(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		ibv_wr_atomic_cmp_swp(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
				      wr->wr.atomic.compare_add, wr->wr.atomic.swap);
		break;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		ibv_wr_atomic_fetch_add(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
					wr->wr.atomic.compare_add);
		break;
	case IBV_WR_ATOMIC_WRITE:
		assert_int_equal(wr->num_sge, 1);
		ibv_wr_atomic_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, sge_pointer(wr->sg_list));
		break;
	default:
		test_fail("opcode %d has no extended form in these helpers", wr->opcode);
	}
}

static void set_data(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	struct ibv_data_buf buffers[MAX_SPANS];

	if (!(wr->send_flags & IBV_SEND_INLINE)) {
		if (wr->num_sge == 1)
			ibv_wr_set_sge(qp, wr->sg_list->lkey, wr->sg_list->addr, wr->sg_list->length);
		else
			ibv_wr_set_sge_list(qp, (size_t)wr->num_sge, wr->sg_list);
		return;
	}
	for (int i = 0; i < wr->num_sge; i++)
		buffers[i] = (struct ibv_data_buf){sge_pointer(&wr->sg_list[i]), wr->sg_list[i].length};
	if (wr->num_sge == 1)
		ibv_wr_set_inline_data(qp, buffers[0].addr, buffers[0].length);
	else
		ibv_wr_set_inline_data_list(qp, (size_t)wr->num_sge, buffers);
}

static int post_extended(struct endpoint *ep, const struct ibv_send_wr *wr)
{
	struct ibv_qp_ex *qp = test_must(ibv_qp_to_qp_ex(ep->qp), "ibv_qp_to_qp_ex");

	ibv_wr_start(qp);
	qp->wr_id = wr->wr_id;
	qp->wr_flags = wr->send_flags & ~(unsigned int)IBV_SEND_INLINE;
	set_operation(qp, wr);
	if (ep->options.type == IBV_QPT_UD)
		ibv_wr_set_ud_addr(qp, wr->wr.ud.ah, wr->wr.ud.remote_qpn, wr->wr.ud.remote_qkey);
	if (ep->options.type == IBV_QPT_XRC_SEND)
		ibv_wr_set_xrc_srqn(qp, wr->qp_type.xrc.remote_srqn);
	if (wr->opcode != IBV_WR_ATOMIC_WRITE)
		set_data(qp, wr);
	return ibv_wr_complete(qp);
}

static void post_request_here(struct endpoint *ep, void *data)
{
	struct post_call *call = data;
	struct ibv_sge sges[MAX_SPANS];
	struct ibv_send_wr wr = build_send(ep, &call->request, sges);
	struct ibv_send_wr *bad = NULL;

	if (ep->options.extended) {
		call->result = post_extended(ep, &wr);
		return;
	}
	call->result = ibv_post_send(ep->qp, &wr, &bad);
	if (call->result)
		assert_ptr_equal(bad, &wr);
}

static void post_receive_here(struct endpoint *ep, void *data)
{
	struct post_call *call = data;
	struct ibv_sge sges[MAX_SPANS];
	struct ibv_recv_wr wr = {
		.wr_id = call->request.id, .sg_list = sges, .num_sge = build_sges(ep, &call->request, sges)};
	struct ibv_recv_wr *bad = NULL;

	call->result = ep->srq ? ibv_post_srq_recv(ep->srq, &wr, &bad) : ibv_post_recv(ep->qp, &wr, &bad);
	if (call->result)
		assert_ptr_equal(bad, &wr);
}

int post_request(struct endpoint *ep, const struct request *request)
{
	struct post_call call = {.request = *request};

	endpoint_call(ep, post_request_here, &call, sizeof(call));
	return call.result;
}

int post_receive(struct endpoint *ep, const struct request *request)
{
	struct post_call call = {.request = *request};

	endpoint_call(ep, post_receive_here, &call, sizeof(call));
	return call.result;
}

static bool poll_classic(struct ibv_cq *cq, struct ibv_wc *wc)
{
	int count = ibv_poll_cq(cq, 1, wc);

	if (count < 0)
		test_fail("ibv_poll_cq returned %d", count);
	return count;
}

static bool poll_extended(struct ibv_cq_ex *cq, struct ibv_wc *wc)
{
	int result = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0});

	if (result == ENOENT)
		return false;
	test_ok(result, "ibv_start_poll");
	*wc = (struct ibv_wc){.wr_id = cq->wr_id, .status = cq->status, .qp_num = ibv_wc_read_qp_num(cq)};
	if (wc->status == IBV_WC_SUCCESS) {
		wc->opcode = ibv_wc_read_opcode(cq);
		wc->byte_len = ibv_wc_read_byte_len(cq);
		wc->imm_data = ibv_wc_read_imm_data(cq);
		wc->src_qp = ibv_wc_read_src_qp(cq);
		wc->wc_flags = ibv_wc_read_wc_flags(cq);
		wc->sl = ibv_wc_read_sl(cq);
	}
	ibv_end_poll(cq);
	return true;
}

static void poll_here(struct endpoint *ep, void *data)
{
	struct poll_call *call = data;
	struct ibv_cq *cq = call->queue == SENDS ? ep->send_cq : ep->recv_cq;
	struct ibv_cq_ex *cq_ex = call->queue == SENDS ? ep->send_cq_ex : ep->recv_cq_ex;
	uint64_t deadline = deadline_in(call->wait_ms);

	do
		call->found = cq_ex ? poll_extended(cq_ex, &call->wc) : poll_classic(cq, &call->wc);
	while (!call->found && call->wait_ms && before(deadline));
}

static bool poll_for(struct endpoint *ep, enum queue queue, unsigned int wait_ms, struct ibv_wc *wc)
{
	struct poll_call call = {.queue = queue, .wait_ms = wait_ms};

	endpoint_call(ep, poll_here, &call, sizeof(call));
	*wc = call.wc;
	return call.found;
}

bool poll_completion(struct endpoint *ep, enum queue queue, struct ibv_wc *wc)
{
	return poll_for(ep, queue, 0, wc);
}

struct ibv_wc next_completion(struct endpoint *ep, enum queue queue)
{
	struct ibv_wc wc;

	if (!poll_for(ep, queue, PATIENCE_MS, &wc))
		test_fail("no %s completion came", queue == SENDS ? "send" : "receive");
	return wc;
}

struct ibv_wc wait_cq(struct ibv_cq *cq)
{
	return next_completion(&(struct endpoint){.send_cq = cq}, SENDS);
}

struct ibv_wc expect_completion(struct endpoint *ep, enum queue queue, uint64_t id, enum ibv_wc_status status)
{
	struct ibv_wc wc = next_completion(ep, queue);

	if (wc.wr_id != id || wc.status != status)
		test_fail("request %" PRIu64 " completed with \"%s\"; expected request %" PRIu64
			  " with \"%s\"",
			  wc.wr_id, ibv_wc_status_str(wc.status), id, ibv_wc_status_str(status));
	if (status != IBV_WC_SUCCESS && status != IBV_WC_WR_FLUSH_ERR)
		expect_new_reason();
	return wc;
}

void expect_refusal_or_error(struct endpoint *ep, int post_result, enum ibv_wc_status status)
{
	if (post_result)
		expect_new_reason();
	else
		expect_completion(ep, SENDS, 0, status);
}

void watch_for_completions(struct endpoint *ep)
{
	struct ibv_wc wc;

	if (poll_for(ep, SENDS, QUIET_MS, &wc) || poll_for(ep, RECEIVES, 0, &wc))
		test_fail("request %" PRIu64 " completed with \"%s\"; expected no completion", wc.wr_id,
			  ibv_wc_status_str(wc.status));
}

static void get_event_here(struct endpoint *ep, void *data)
{
	struct event_call *call = data;

	call->found = readable_within(ep->context->async_fd, call->wait_ms);
	if (!call->found)
		return;
	test_ok(ibv_get_async_event(ep->context, &call->event), "ibv_get_async_event");
	ibv_ack_async_event(&call->event);
}

struct ibv_async_event expect_async_event(struct endpoint *ep, enum ibv_event_type type)
{
	struct event_call call = {.wait_ms = PATIENCE_MS};

	endpoint_call(ep, get_event_here, &call, sizeof(call));
	if (!call.found || call.event.event_type != type)
		test_fail("the event was \"%s\", not \"%s\"",
			  call.found ? ibv_event_type_str(call.event.event_type) : "none",
			  ibv_event_type_str(type));
	/* An event that reports an error may come with a reason. */
	if (type >= IBV_EVENT_CQ_ERR && type <= IBV_EVENT_QP_ACCESS_ERR)
		forget_reasons();
	return call.event;
}

void watch_for_events(struct endpoint *ep)
{
	struct event_call call = {.wait_ms = QUIET_MS};

	endpoint_call(ep, get_event_here, &call, sizeof(call));
	if (call.found)
		test_fail("unexpected event \"%s\"", ibv_event_type_str(call.event.event_type));
}

void take_notification(struct endpoint *ep, struct ibv_cq *cq)
{
	struct ibv_cq *notified;
	void *cq_context;

	if (!readable_within(ep->channel->fd, PATIENCE_MS))
		test_fail("no notification came");
	test_ok(ibv_get_cq_event(ep->channel, &notified, &cq_context), "ibv_get_cq_event");
	assert_ptr_equal(notified, cq);
	assert_ptr_equal(cq_context, cq->cq_context);
	ibv_ack_cq_events(cq, 1);
}

static void fill_here(struct endpoint *ep, void *data)
{
	const struct buffer_call *call = data;

	pattern_fill(ep->buffer + call->offset, call->length, call->value);
}

static void check_here(struct endpoint *ep, void *data)
{
	const struct buffer_call *call = data;

	pattern_check(ep->buffer + call->offset, call->length, call->value);
}

static void load_here(struct endpoint *ep, void *data)
{
	struct buffer_call *call = data;

	memcpy(&call->value, ep->buffer + call->offset, sizeof(call->value));
}

static void store_here(struct endpoint *ep, void *data)
{
	const struct buffer_call *call = data;

	memcpy(ep->buffer + call->offset, &call->value, sizeof(call->value));
}

static uint64_t on_buffer(struct endpoint *ep, endpoint_function *function, struct buffer_call call)
{
	endpoint_call(ep, function, &call, sizeof(call));
	return call.value;
}

void fill(struct endpoint *ep, size_t offset, size_t length, uint64_t pattern)
{
	on_buffer(ep, fill_here, (struct buffer_call){offset, length, pattern});
}

void check_buffer(struct endpoint *ep, size_t offset, size_t length, uint64_t pattern)
{
	on_buffer(ep, check_here, (struct buffer_call){offset, length, pattern});
}

uint64_t load_word(struct endpoint *ep, size_t offset)
{
	return on_buffer(ep, load_here, (struct buffer_call){.offset = offset});
}

void store_word(struct endpoint *ep, size_t offset, uint64_t value)
{
	on_buffer(ep, store_here, (struct buffer_call){.offset = offset, .value = value});
}

uint32_t header_bytes(const struct endpoint *ep)
{
	return ep->options.type == IBV_QPT_UD ? GRH_BYTES : 0;
}

void exchange_message(struct endpoint *from, struct endpoint *to)
{
	enum { LENGTH = 48, ID = 0xec0 };
	uint32_t header = header_bytes(to);
	uint64_t pattern = PATTERN(ID) + now_ns() % GIB;

	fill(from, 0, LENGTH, pattern);
	test_ok(post_receive(to, &(struct request){.id = ID, .length = header + LENGTH}),
		"posting a receive");
	test_ok(post_request(from, &(struct request){.opcode = IBV_WR_SEND, .id = ID, .length = LENGTH}),
		"posting a send");
	expect_completion(from, SENDS, ID, IBV_WC_SUCCESS);
	assert_int_equal(expect_completion(to, RECEIVES, ID, IBV_WC_SUCCESS).byte_len, header + LENGTH);
	check_buffer(to, header, LENGTH, pattern);
}
