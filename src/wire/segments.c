#include "wire/segments.h"

#include "device/responder.h"

struct packet message_packet(const struct outgoing_message *message, uint32_t index)
{
	const struct qp_context *qp = message->qp;
	const struct request *request = &message->work->request;
	unsigned traits = message->work->info->traits;
	uint32_t offset = (uint32_t)shift_up(index, qp->mtu_shift);
	uint32_t rest = request->length - offset;
	uint32_t payload_bytes = traits & SENDS_DATA ? (uint32_t)MIN(rest, bit(qp->mtu_shift)) : 0;
	bool is_last = !(traits & SENDS_DATA) || payload_bytes == rest;

	return (struct packet){
		.service = service_of(qp->type),
		.kind = is_last ? request->opcode : leading_kind(request->opcode),
		.is_first = !(traits & SENDS_DATA) || !index,
		.is_last = is_last,
		.solicited = is_last && request->solicited && traits & TAKES_RECEIVE,
		.qpn = qp->dest_qpn,
		.payload_bytes = payload_bytes,
		.srqn = request->xrc_srqn,
		.flush = (request->immediate & FLUSH_TYPE_MASK) |
			 (request->immediate & FLUSH_WHOLE_MR ? FLUSH_SELECTS_WHOLE_MR : 0),
		.rkey = request->rkey,
		.length = rest,
		.immediate = traits & HAS_IMMEDIATE ? be32toh(request->immediate) : request->immediate,
		.address = request->address + offset,
		.swap_or_add = request->swap_or_add,
		.compare = request->compare,
	};
}

static enum verdict gather(const struct outgoing_message *message, void *to, uint32_t offset, uint32_t length)
{
	struct buffer target = plain_buffer(to, length);
	struct transfer transfer = {&target, &message->work->request.payload, 0, offset, length};
	uint32_t moved = 0;

	return verdict_of_transfer(transfer_run(message->agent, &transfer, &moved), false);
}

/* Another process's bytes cost a system call, so many packets' worth are fetched at once. */
static enum verdict gather_by_stage(struct outgoing_message *message, void *to, uint32_t offset,
				    uint32_t length)
{
	if (offset + length > message->staged_until) {
		uint32_t bytes = MIN(message->work->request.length - offset, (uint32_t)STAGE_BYTES);
		enum verdict verdict = gather(message, message->agent->stage, offset, bytes);

		if (verdict)
			return verdict;
		message->staged_from = offset;
		message->staged_until = offset + bytes;
	}
	memcpy(to, message->agent->stage + (offset - message->staged_from), length);
	return VERDICT_DONE;
}

enum verdict message_add(struct outgoing_message *message, struct sender *sender, const struct packet *packet,
			 uint32_t index)
{
	uint32_t offset = (uint32_t)shift_up(index, message->qp->mtu_shift);
	uint8_t *payload = sender_begin(sender, packet);
	enum verdict verdict = VERDICT_DONE;

	if (packet->payload_bytes)
		verdict = message->work->request.payload.bytes
				  ? gather(message, payload, offset, packet->payload_bytes)
				  : gather_by_stage(message, payload, offset, packet->payload_bytes);
	if (!verdict)
		sender_commit(sender);
	return verdict;
}
