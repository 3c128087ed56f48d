#include "device/responder.h"

#include "base/units.h"
#include "device/atomics.h"
#include "device/qp_error.h"
#include "device/receive.h"
#include "device/window.h"

#include <inttypes.h>

enum verdict verdict_of_transfer(enum transfer_result result, bool from_responder)
{
	bool at_source = result == TRANSFER_SOURCE_FAULT || result == TRANSFER_SOURCE_GONE;

	if (result <= TRANSFER_STALE)
		return result == TRANSFER_DONE ? VERDICT_DONE : VERDICT_STALE;
	if (at_source != from_responder)
		return VERDICT_PAYLOAD_FAULT;
	return result >= TRANSFER_SOURCE_GONE ? VERDICT_NO_RESPONSE : VERDICT_ACCESS_ERROR;
}

void blame_request(struct agent *agent, uint32_t qpn, unsigned opcode, uint32_t length)
{
	const struct opcode_info *info = &opcode_table[opcode % OPCODES];

	if (!info->name || info->traits & IS_LOCAL)
		agent_blame(agent, "QP %#x %s %s", qpn, info->name ? info->name : "request",
			    agent->cause.text);
	else
		agent_blame(agent, "QP %#x %s of %s %s", qpn, info->name, SIZE(length), agent->cause.text);
}

static enum verdict refuse_at(struct agent *agent, const struct target *target, const struct request *request,
			      enum verdict verdict)
{
	struct qp_context *qp = target->qp;
	struct reason cause = agent->cause;

	if (!agent_is_current(agent))
		return VERDICT_STALE;
	if (!is_reliable(qp->type) || request->is_duplicate)
		return verdict;
	blame_request(agent, (uint32_t)low_bits(request->source, NUMBER_BITS), request->opcode,
		      request->length);
	agent_blame(agent, "QP %#x refused a request: %s", qp->qpn, agent->cause.text);
	if (verdict == VERDICT_ACCESS_ERROR && request->opcode == OP_WRITE_IMM && target->cq &&
	    receive_fail(agent, target, IBV_WC_LOC_ACCESS_ERR)) {
		qp_raise(agent, target->home, qp, IBV_EVENT_QP_ACCESS_ERR);
		qp_flush_after_error(agent, target->home, qp);
	} else {
		qp_fail(agent, target->home, qp,
			verdict == VERDICT_ACCESS_ERROR ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
	}
	agent->cause = cause;
	return verdict;
}

enum verdict responder_refuse(struct agent *agent, struct function *home, struct qp_context *qp,
			      const struct request *request, enum verdict verdict)
{
	return refuse_at(agent, &(struct target){.home = home, .qp = qp}, request, verdict);
}

void responder_note_traffic(struct function *home, struct qp_context *qp)
{
	if (load_relaxed(&qp->state) == IBV_QPS_RTR && !load_relaxed(&qp->established) &&
	    !atomic_exchange(&qp->established, true))
		qp_raise(NULL, home, qp, IBV_EVENT_COMM_EST);
}

bool function_probe(struct function *function)
{
	const struct control_page *control = control_of(function);
	struct message call = {.call = CALL_PROBE_FUNCTION, .function = load_relaxed(&function->id)};

	if (load_acquire(&control->opener) && fabric_call(&call, -1, NULL))
		return false;

	uint32_t opener = load_acquire(&control->opener);

	return load_acquire(&control->id) == call.function && (!opener || space_alive(opener));
}

bool target_of_xrc(struct function *domain, struct qp_context *qp, uint32_t srqn, struct target *target)
{
	uint32_t index;
	struct function *function = function_by_number(NUMBER_SRQ, srqn, &index);
	struct srq_context *srq = function ? srq_at(function, index) : NULL;

	if (!srq || !load_acquire(&srq->slot.live) || srq->number != srqn ||
	    srq->xrc_domain != load_relaxed(&domain->id))
		return false;
	*target = (struct target){domain, qp, function, srq, cq_at(function, srq->cq), srq->pd};
	return true;
}

/* The second look is under the epoch of the SRQ's function. */
bool responder_enter_xrc_srq(struct agent *agent, struct function *domain, struct qp_context *qp,
			     uint32_t srqn, struct target *target)
{
	if (target_of_xrc(domain, qp, srqn, target)) {
		agent_enter(agent, SIDE_REMOTE, target->function, srqn);
		if (target_of_xrc(domain, qp, srqn, target) && function_is_alive(target->function))
			return true;
	}
	return because(agent, false, "names SRQ %#x, which is not in the XRC domain of peer QP %#x", srqn,
		       qp->qpn);
}

static enum verdict check_rights(struct agent *agent, const struct qp_context *qp,
				 const struct request *request)
{
	const struct opcode_info *info = &opcode_table[request->opcode];

	if (info->remote_right & ~qp->attr.qp_access_flags)
		return because(agent, VERDICT_INVALID_REQUEST,
			       "needs IBV_ACCESS_%s in the qp_access_flags of peer QP %#x",
			       access_right_name(info->remote_right), qp->qpn);
	if (info->traits & FETCHES_DATA && !qp->attr.max_dest_rd_atomic)
		return because(agent, VERDICT_INVALID_REQUEST,
			       "needs a max_dest_rd_atomic above 0 at peer QP %#x", qp->qpn);
	if ((info->traits & IS_ATOMIC || request->opcode == OP_ATOMIC_WRITE) &&
	    request->address % sizeof(uint64_t))
		return because(agent, VERDICT_INVALID_REQUEST, "at %#" PRIx64 " is not aligned to 8 bytes",
			       request->address);
	if (request->length > MAX_MESSAGE_BYTES)
		return because(agent, VERDICT_INVALID_REQUEST, "is longer than the largest message");
	return VERDICT_DONE;
}

/* Checks the remote range. A zero-length request names no memory, so its key is not looked at. */
static enum verdict check_memory(struct agent *agent, const struct target *target,
				 const struct request *request, struct data_segment *range,
				 struct buffer *memory)
{
	struct key_use use = {SIDE_REMOTE, target->pd, target->qp->qpn,
			      AS_RKEY | opcode_table[request->opcode].remote_right};

	*range = (struct data_segment){request->length, request->rkey, request->address};
	if (request->opcode == OP_FLUSH) {
		const struct region *region = region_find(agent, SIDE_REMOTE, request->rkey);

		use.rights |= low_bits(request->immediate, 2) * ACCESS_FLUSH_GLOBAL;
		if (request->immediate & FLUSH_WHOLE_MR)
			*range = (struct data_segment){1, request->rkey,
						       region ? region->iova : request->address};
	}
	if (!buffer_check(agent, memory, use, range, range->length != 0))
		return VERDICT_ACCESS_ERROR;
	return verdict_of_drain(scatter_drain_before(agent, target->function, memory));
}

static enum verdict access_memory(struct agent *agent, const struct target *target, struct request *request,
				  const struct buffer *memory)
{
	uint32_t length = (uint32_t)request->payload.length;
	bool reads = request->opcode == OP_READ;
	struct transfer transfer =
		reads ? (struct transfer){&request->payload, memory, 0, request->offset, length}
		      : (struct transfer){memory, &request->payload, request->offset, 0, length};

	if (opcode_table[request->opcode].traits & IS_ATOMIC)
		return atomic_execute(agent, memory, request);
	/* Every earlier write is in place already, so a flush has only its checks to make. */
	if (request->opcode == OP_FLUSH)
		return VERDICT_DONE;
	if (request->opcode == OP_WRITE_IMM && request->is_last && !receive_is_posted(target))
		return VERDICT_RNR;
	return verdict_of_transfer(transfer_run(agent, &transfer, &request->moved), reads);
}

static enum verdict respond_one_sided(struct agent *agent, const struct target *target,
				      struct request *request)
{
	struct data_segment range;
	struct buffer memory;
	uint32_t resets = load_acquire(&target->qp->resets);
	enum verdict verdict =
		agent_is_current(agent) ? check_rights(agent, target->qp, request) : VERDICT_STALE;

	if (!verdict)
		verdict = check_memory(agent, target, request, &range, &memory);
	if (!verdict)
		verdict = access_memory(agent, target, request, &memory);
	if (unlikely(verdict == VERDICT_INVALID_REQUEST || verdict == VERDICT_ACCESS_ERROR))
		return refuse_at(agent, target, request, verdict);
	if (!verdict && (request->opcode != OP_WRITE_IMM || !request->is_last))
		exchange_psn(target->qp, resets, request->next_psn);
	return verdict;
}

static enum verdict invalidate_first(struct agent *agent, const struct target *target,
				     struct request *request)
{
	if (!receive_is_posted(target))
		return VERDICT_RNR;

	enum verdict verdict =
		window_invalidate(agent, SIDE_REMOTE, target->pd, target->qp->qpn, request->immediate);

	return verdict == VERDICT_INVALID_REQUEST ? refuse_at(agent, target, request, verdict) : verdict;
}

enum verdict respond(struct agent *agent, struct function *home, struct qp_context *qp,
		     struct request *request)
{
	struct target target = target_of(home, qp);
	enum verdict verdict = VERDICT_DONE;

	if (unlikely(qp->type == IBV_QPT_XRC_RECV) &&
	    !responder_enter_xrc_srq(agent, home, qp, request->xrc_srqn, &target))
		return responder_refuse(agent, home, qp, request, VERDICT_INVALID_REQUEST);
	if (request->opcode != OP_SEND && request->opcode != OP_SEND_IMM) {
		if (request->opcode != OP_SEND_INV)
			verdict = respond_one_sided(agent, &target, request);
		else if (request->is_last)
			verdict = invalidate_first(agent, &target, request);
		if (verdict || !(request->opcode == OP_SEND_INV ||
				 (request->opcode == OP_WRITE_IMM && request->is_last)))
			return verdict;
		agent_drop_remote_keys(agent);
	}
	return receive_message(agent, &target, request);
}
