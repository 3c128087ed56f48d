#include "wire/packet.h"

#include "abi/limits.h"

#include <endian.h>
#include <string.h>

enum header {
	DETH = 1 << 0,
	XRCETH = 1 << 1,
	FETH = 1 << 2,
	RETH = 1 << 3,
	ATOMICETH = 1 << 4,
	AETH = 1 << 5,
	ATOMICACKETH = 1 << 6,
	IMMDT = 1 << 7, /* or an IETH, which has the same shape */
	PAYLOAD = 1 << 8,
};

enum position { MIDDLE = 0, FIRST = 1, LAST = 2, ONLY = FIRST | LAST };

enum {
	RELIABLE = 1 << SERVICE_RC | 1 << SERVICE_XRC,
	CONNECTED = RELIABLE | 1 << SERVICE_UC,
	ANY_SERVICE = CONNECTED | 1 << SERVICE_UD,
	OPERATION_BITS = 5,
};

/* By the low bits of an opcode. */
static const struct operation {
	uint8_t kind;
	uint8_t position;
	uint8_t services;
	uint16_t headers;
} operations[1 << OPERATION_BITS] = {
	[0x00] = {OP_SEND, FIRST, CONNECTED, PAYLOAD},
	[0x01] = {OP_SEND, MIDDLE, CONNECTED, PAYLOAD},
	[0x02] = {OP_SEND, LAST, CONNECTED, PAYLOAD},
	[0x03] = {OP_SEND_IMM, LAST, CONNECTED, IMMDT | PAYLOAD},
	[0x04] = {OP_SEND, ONLY, ANY_SERVICE, PAYLOAD},
	[0x05] = {OP_SEND_IMM, ONLY, ANY_SERVICE, IMMDT | PAYLOAD},
	[0x06] = {OP_WRITE, FIRST, CONNECTED, RETH | PAYLOAD},
	[0x07] = {OP_WRITE, MIDDLE, CONNECTED, PAYLOAD},
	[0x08] = {OP_WRITE, LAST, CONNECTED, PAYLOAD},
	[0x09] = {OP_WRITE_IMM, LAST, CONNECTED, IMMDT | PAYLOAD},
	[0x0a] = {OP_WRITE, ONLY, CONNECTED, RETH | PAYLOAD},
	[0x0b] = {OP_WRITE_IMM, ONLY, CONNECTED, RETH | IMMDT | PAYLOAD},
	[0x0c] = {OP_READ, ONLY, RELIABLE, RETH},
	[0x0d] = {KIND_READ_RESPONSE, FIRST, RELIABLE, AETH | PAYLOAD},
	[0x0e] = {KIND_READ_RESPONSE, MIDDLE, RELIABLE, PAYLOAD},
	[0x0f] = {KIND_READ_RESPONSE, LAST, RELIABLE, AETH | PAYLOAD},
	[0x10] = {KIND_READ_RESPONSE, ONLY, RELIABLE, AETH | PAYLOAD},
	[0x11] = {KIND_ACK, ONLY, RELIABLE, AETH},
	[0x12] = {KIND_ATOMIC_ACK, ONLY, RELIABLE, AETH | ATOMICACKETH},
	[0x13] = {OP_COMPARE_SWAP, ONLY, RELIABLE, ATOMICETH},
	[0x14] = {OP_FETCH_ADD, ONLY, RELIABLE, ATOMICETH},
	[0x16] = {OP_SEND_INV, LAST, RELIABLE, IMMDT | PAYLOAD},
	[0x17] = {OP_SEND_INV, ONLY, RELIABLE, IMMDT | PAYLOAD},
	[0x1c] = {OP_FLUSH, ONLY, RELIABLE, FETH | RETH},
	[0x1d] = {OP_ATOMIC_WRITE, ONLY, RELIABLE, RETH | PAYLOAD},
};

#define FIELD(headers, reserved, bytes, member) \
	{ \
		headers, reserved, bytes, offsetof(struct packet, member) \
	}

/* The fields of the extended headers, in their order on the wire. Reserved bytes precede some. */
static const struct field {
	uint16_t headers;
	uint8_t reserved, bytes;
	uint8_t offset;
} fields[] = {
	FIELD(DETH, 0, 4, qkey),
	FIELD(DETH, 1, 3, source_qpn),
	FIELD(XRCETH, 1, 3, srqn),
	FIELD(FETH, 3, 1, flush),
	FIELD(RETH | ATOMICETH, 0, 8, address),
	FIELD(RETH | ATOMICETH, 0, 4, rkey),
	FIELD(RETH, 0, 4, length),
	FIELD(ATOMICETH, 0, 8, swap_or_add),
	FIELD(ATOMICETH, 0, 8, compare),
	FIELD(AETH, 0, 1, syndrome),
	FIELD(AETH, 0, 3, msn),
	FIELD(ATOMICACKETH, 0, 8, original),
	FIELD(IMMDT, 0, 4, immediate),
};

struct bth {
	uint8_t opcode;
	uint8_t flags;
	uint16_t pkey;
	uint32_t qpn; /* below the congestion bits */
	uint32_t psn; /* below BTH_WANTS_ACK */
};
_Static_assert(sizeof(struct bth) == BTH_BYTES, "no padding");

enum { BTH_SOLICITED = 0x80, BTH_MIGRATED = 0x40, BTH_PAD_SHIFT = 4, BTH_VERSION_MASK = 0xf };
enum { PKEY_BASE_MASK = 0x7fff };
#define BTH_WANTS_ACK UINT32_C(0x80000000)

enum service service_of(enum ibv_qp_type type)
{
	if (type == IBV_QPT_RC || type == IBV_QPT_UC)
		return type == IBV_QPT_RC ? SERVICE_RC : SERVICE_UC;
	return type == IBV_QPT_UD ? SERVICE_UD : SERVICE_XRC;
}

unsigned leading_kind(unsigned kind)
{
	if (kind == OP_SEND_IMM || kind == OP_SEND_INV)
		return OP_SEND;
	return kind == OP_WRITE_IMM ? OP_WRITE : kind;
}

static unsigned headers_of(const struct packet *packet, const struct operation *operation)
{
	if (packet->service == SERVICE_XRC && !packet_is_response(packet))
		return operation->headers | XRCETH;
	return operation->headers | (packet->service == SERVICE_UD ? DETH : 0);
}

static uint32_t header_bytes(unsigned headers)
{
	uint32_t bytes = BTH_BYTES;

	for (size_t i = 0; headers != PAYLOAD && i < ARRAY_SIZE(fields); i++)
		bytes += headers & fields[i].headers ? fields[i].reserved + fields[i].bytes : 0;
	return bytes;
}

static void read_field(const struct field *field, const uint8_t *bytes, struct packet *packet)
{
	void *member = (char *)packet + field->offset;
	uint64_t value = 0;

	for (unsigned i = 0; i < field->bytes; i++)
		value = value << 8 | bytes[field->reserved + i];
	if (field->bytes == sizeof(uint64_t))
		*(uint64_t *)member = value;
	else
		*(uint32_t *)member = (uint32_t)value;
}

static void write_field(const struct field *field, uint8_t *bytes, const struct packet *packet)
{
	const void *member = (const char *)packet + field->offset;
	uint64_t value =
		field->bytes == sizeof(uint64_t) ? *(const uint64_t *)member : *(const uint32_t *)member;

	for (unsigned i = field->reserved + field->bytes; i--; value >>= 8)
		bytes[i] = i < field->reserved ? 0 : (uint8_t)value;
}

bool packet_parse(uint8_t *bytes, size_t length, struct packet *packet)
{
	struct bth bth;

	if (length < BTH_BYTES + ICRC_BYTES || length % 4)
		return false;
	memcpy(&bth, bytes, sizeof(bth));

	const struct operation *operation = &operations[low_bits(bth.opcode, OPERATION_BITS)];

	*packet = (struct packet){
		.service = bth.opcode >> OPERATION_BITS,
		.kind = operation->kind,
		.is_first = operation->position & FIRST,
		.is_last = operation->position & LAST,
		.solicited = bth.flags & BTH_SOLICITED,
		.wants_ack = be32toh(bth.psn) & BTH_WANTS_ACK,
		.qpn = psn_wrap(be32toh(bth.qpn)),
		.psn = psn_wrap(be32toh(bth.psn)),
		.count = 1,
	};

	unsigned headers = headers_of(packet, operation);
	size_t overhead = header_bytes(headers) + low_bits(bth.flags >> BTH_PAD_SHIFT, 2) + ICRC_BYTES;

	if (!(operation->services & bit(packet->service)) || bth.flags & BTH_VERSION_MASK ||
	    (be16toh(bth.pkey) ^ DEFAULT_PKEY) & PKEY_BASE_MASK || length < overhead ||
	    length - overhead > (headers & PAYLOAD ? DEVICE_MTU : 0))
		return false;
	packet->payload = bytes + BTH_BYTES;
	for (size_t i = 0; headers != PAYLOAD && i < ARRAY_SIZE(fields); i++) {
		if (headers & fields[i].headers) {
			read_field(&fields[i], packet->payload, packet);
			packet->payload += fields[i].reserved + fields[i].bytes;
		}
	}
	packet->step_bytes = packet->payload_bytes = (uint32_t)(length - overhead);
	return true;
}

static const struct operation *operation_of(const struct packet *packet)
{
	unsigned position = (packet->is_first ? FIRST : 0) | (packet->is_last ? LAST : 0);
	const struct operation *operation = operations;

	while ((operation->kind != packet->kind || operation->position != position) &&
	       operation < &operations[ARRAY_SIZE(operations) - 1])
		operation++;
	return operation;
}

uint32_t packet_bytes(const struct packet *packet)
{
	return header_bytes(headers_of(packet, operation_of(packet))) +
	       (uint32_t)align_up(packet->payload_bytes, 4) + ICRC_BYTES;
}

uint8_t *packet_write(const struct packet *packet, uint8_t *bytes)
{
	const struct operation *operation = operation_of(packet);
	unsigned headers = headers_of(packet, operation);
	unsigned pad = -packet->payload_bytes % 4;
	struct bth bth = {
		.opcode = (uint8_t)(packet->service << OPERATION_BITS | (operation - operations)),
		.flags = (uint8_t)((packet->solicited ? BTH_SOLICITED : 0) | BTH_MIGRATED |
				   pad << BTH_PAD_SHIFT),
		.pkey = htobe16(DEFAULT_PKEY),
		.qpn = htobe32(psn_wrap(packet->qpn)),
		.psn = htobe32(psn_wrap(packet->psn) | (packet->wants_ack ? BTH_WANTS_ACK : 0)),
	};

	memcpy(bytes, &bth, sizeof(bth));
	bytes += sizeof(bth);
	for (size_t i = 0; headers != PAYLOAD && i < ARRAY_SIZE(fields); i++) {
		if (headers & fields[i].headers) {
			write_field(&fields[i], bytes, packet);
			bytes += fields[i].reserved + fields[i].bytes;
		}
	}
	memset(bytes + packet->payload_bytes, 0, 4); /* the rest of these is the ICRC's place */
	return bytes;
}

bool packet_merge(struct packet *run, const struct packet *next)
{
	if (run->is_last || next->is_first || next->qpn != run->qpn || next->service != run->service ||
	    next->srqn != run->srqn || leading_kind(next->kind) != run->kind ||
	    next->psn != psn_wrap(run->psn + run->count) || !next->payload_bytes ||
	    (next->is_last ? next->payload_bytes > run->step_bytes : next->payload_bytes != run->step_bytes))
		return false;
	memmove(run->payload + run->payload_bytes, next->payload, next->payload_bytes);
	run->payload_bytes += next->payload_bytes;
	run->count++;
	run->kind = next->kind;
	run->is_last = next->is_last;
	run->solicited = next->solicited;
	run->wants_ack |= next->wants_ack;
	run->immediate = next->immediate;
	return true;
}

void packet_skip(struct packet *run, uint32_t count)
{
	uint32_t bytes = count * run->step_bytes;

	run->is_first = false;
	run->psn = psn_wrap(run->psn + count);
	run->count -= count;
	run->payload += bytes;
	run->payload_bytes -= bytes;
}

bool packet_fits_mtu(const struct packet *run, uint32_t mtu)
{
	if (run->count > 1 || !run->is_last)
		return run->step_bytes == mtu;
	return run->payload_bytes <= mtu && (run->payload_bytes || run->is_first);
}
