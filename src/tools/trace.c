#include "tools/trace.h"

#include "fabric/gids.h"
#include "provider/events.h"
#include "tools/call.h"

#include <endian.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

PRINTF_LIKE(2) static void add(struct line *line, const char *format, ...)
{
	size_t used = strlen(line->text);
	va_list values;

	va_start(values, format);
	vsnprintf(line->text + used, sizeof(line->text) - used, format, values);
	va_end(values);
}

struct flag_name {
	uint32_t bits;
	const char *name;
};

/* The list ends with a row of zeros. */
static void add_flags(struct line *line, uint32_t flags, const struct flag_name *names)
{
	for (; names->name; names++)
		if (flags & names->bits)
			add(line, ", %s", names->name);
}

static void add_segments(struct line *line, const struct posted *request)
{
	enum { SHOWN = 4 };

	for (unsigned i = 0; i < MIN(request->count, SHOWN); i++)
		add(line, ", {%#" PRIx64 ", %u, lkey %#x}", request->segments[i].address,
		    request->segments[i].length, request->segments[i].lkey);
	if (request->count > SHOWN)
		add(line, " and %u more", request->count - SHOWN);
}

static void add_operands(struct line *line, const struct ibv_qp *qp, const struct opcode_info *info,
			 const struct send_wqe *wqe)
{
	unsigned opcode = (uint8_t)wqe->head;

	if (qp->qp_type == IBV_QPT_UD)
		add(line, ", to QP %#x at %s, qkey %#x", wqe->datagram.qpn, GID(&wqe->ud.dgid),
		    wqe->datagram.qkey);
	if (qp->qp_type == IBV_QPT_XRC_SEND)
		add(line, ", srqn %#x", wqe->xrc_srqn);
	if (info->remote_right || opcode == OP_FLUSH)
		add(line, ", remote %#" PRIx64 " rkey %#x", wqe->remote.address, wqe->remote.rkey);
	if (opcode == OP_COMPARE_SWAP)
		add(line, ", compare %#" PRIx64, wqe->atomic.compare);
	if (info->traits & IS_ATOMIC)
		add(line, ", %s %#" PRIx64, opcode == OP_FETCH_ADD ? "add" : "swap", wqe->atomic.swap_or_add);
	if (info->traits & HAS_IMMEDIATE)
		add(line, ", imm %#x", be32toh(wqe->immediate));
	if (info->traits & IS_LOCAL || opcode == OP_SEND_INV)
		add(line, ", rkey %#x", wqe->immediate);
}

void trace_send(const struct ibv_qp *qp, const struct posted *request, const struct send_wqe *wqe)
{
	static const struct flag_name flags[] = {
		{WQE_SIGNALED, "SIGNALED"},
		{WQE_FENCE, "FENCE"},
		{WQE_SOLICITED, "SOLICITED"},
		{WQE_INLINE, "INLINE"},
		{0},
	};
	static const struct flag_name decisions[] = {
		{WQE_HOLD, "starts late"},
		{WQE_HOLD_COMPLETION, "completes late"},
		{WQE_OVERTAKEN, "may be overtaken"},
		{0},
	};
	struct line line = {""}, chaos = {""};

	if (!(request->info->traits & IS_LOCAL))
		add(&line, " of %s", SIZE(wqe->length));
	add_segments(&line, request);
	add_operands(&line, qp, request->info, wqe);
	add_flags(&line, wqe->head, flags);
	add_flags(&chaos, wqe->head, decisions);
	trace("%s(%s, wr_id %s, %s%s) = 0%s%s", verb_name(caller.verb), NAME(QP, qp), WR_ID(request->wr_id),
	      request->info->name, line.text, *chaos.text ? "; chaos:" : "", chaos.text + 1);
}

void trace_receive(const char *queue, const struct posted *request)
{
	struct line line = {""};

	add_segments(&line, request);
	trace("%s(%s, wr_id %s%s) = 0", verb_name(caller.verb), queue, WR_ID(request->wr_id), line.text);
}

static const char *completion_name(enum ibv_wc_opcode opcode)
{
	if (opcode & IBV_WC_RECV)
		return opcode == IBV_WC_RECV ? "receive" : "receive for a write";
	for (unsigned i = 0; i < OPCODES; i++)
		if (opcode_table[i].name && opcode_table[i].completion == opcode)
			return opcode_table[i].name;
	return "request";
}

void trace_completion(const char *verb, const struct ibv_cq *cq, const struct ibv_wc *wc)
{
	struct line line = {""};

	if (!wc->status)
		add(&line, ", %s of %s", completion_name(wc->opcode), SIZE(wc->byte_len));
	if (wc->wc_flags & IBV_WC_GRH)
		add(&line, ", from QP %#x", wc->src_qp);
	if (wc->wc_flags & IBV_WC_WITH_IMM)
		add(&line, ", imm %#x", be32toh(wc->imm_data));
	if (wc->wc_flags & IBV_WC_WITH_INV)
		add(&line, ", invalidated rkey %#x", wc->invalidated_rkey);
	trace("%s(%s) -> {QP %#x, wr_id %s, %s%s}", verb, NAME(CQ, cq), wc->qp_num, WR_ID(wc->wr_id),
	      status_name(wc->status), line.text);
}

void trace_event(const struct ibv_async_event *event)
{
	static const enum object_kind kinds[] = {
		[ABOUT_QP] = OBJECT_QP, [ABOUT_CQ] = OBJECT_CQ, [ABOUT_SRQ] = OBJECT_SRQ};
	enum event_subject subject = subject_of(event->event_type);

	trace("  -> {%s, %s}", ibv_event_type_str(event->event_type),
	      subject == ABOUT_DEVICE ? DEVICE_NAME : object_name(kinds[subject], event->element.qp).text);
}

struct line describe_access(unsigned access)
{
	struct line line = {""};

	for (unsigned rest; access; access = rest) {
		const char *name = access_right_name(access);

		rest = access & (access - 1);
		if (*name == '*')
			add(&line, "%#x%s", access - rest, rest ? "|" : "");
		else
			add(&line, "%s%s", name, rest ? "|" : "");
	}
	return *line.text ? line : (struct line){"0"};
}

struct line describe_qp_attributes(const struct ibv_qp_attr *attr, int mask)
{
	const struct {
		const char *name;
		int attribute;
		unsigned value;
	} numbers[] = {
		{"port", IBV_QP_PORT, attr->port_num},
		{"pkey_index", IBV_QP_PKEY_INDEX, attr->pkey_index},
		{"path_mtu", IBV_QP_PATH_MTU, (unsigned)shift_up(128, attr->path_mtu)},
		{"rq_psn", IBV_QP_RQ_PSN, attr->rq_psn},
		{"sq_psn", IBV_QP_SQ_PSN, attr->sq_psn},
		{"timeout", IBV_QP_TIMEOUT, attr->timeout},
		{"retry_cnt", IBV_QP_RETRY_CNT, attr->retry_cnt},
		{"rnr_retry", IBV_QP_RNR_RETRY, attr->rnr_retry},
		{"min_rnr_timer", IBV_QP_MIN_RNR_TIMER, attr->min_rnr_timer},
		{"max_rd_atomic", IBV_QP_MAX_QP_RD_ATOMIC, attr->max_rd_atomic},
		{"max_dest_rd_atomic", IBV_QP_MAX_DEST_RD_ATOMIC, attr->max_dest_rd_atomic},
	};
	struct line line = {""};

	if (mask & IBV_QP_STATE)
		add(&line, ", %s", qp_state_name(attr->qp_state));
	if (mask & IBV_QP_DEST_QPN)
		add(&line, ", dest QP %#x", attr->dest_qp_num);
	if (mask & IBV_QP_AV)
		add(&line, ", dgid %s, sgid_index %u", GID(&attr->ah_attr.grh.dgid),
		    attr->ah_attr.grh.sgid_index);
	if (mask & IBV_QP_QKEY)
		add(&line, ", qkey %#x", attr->qkey);
	if (mask & IBV_QP_ACCESS_FLAGS)
		add(&line, ", access %s", describe_access(attr->qp_access_flags).text);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (mask & numbers[i].attribute)
			add(&line, ", %s %u", numbers[i].name, numbers[i].value);
	return line;
}
