/* One table for each kind of message drives both packing and unpacking. No position or length depends on a
 * datagram's contents, which is what makes hostile ones harmless. */
#include "cm/mad.h"

#include "base/bits.h"

#include <endian.h>
#include <string.h>

enum {
	HEADER_BYTES = 24,
	REQ_LIDS = HEADER_BYTES + 52,
	REQ_SOURCE_GID = HEADER_BYTES + 56,
	REQ_DESTINATION_GID = HEADER_BYTES + 72,
};

/* Base version 1, the CM's class and its version 2, and the method Send. */
static const uint8_t signature[] = {1, 7, 2, 3};

struct field {
	uint16_t first_bit;
	uint8_t bits; /* 0 ends a table */
	uint8_t member_bytes;
	uint16_t member;
};

/* As the specification counts: bytes from the end of the header, and bits from the top of a byte. */
#define FIELD(byte, bit, width, name) \
	{ \
		(HEADER_BYTES + (byte)) * 8 + (bit), width, sizeof(((struct cm_message *)0)->name), \
			offsetof(struct cm_message, name) \
	}

static const struct field common_fields[] = {
	FIELD(-16, 0, 64, transaction),
	FIELD(-8, 0, 16, kind),
	{0},
};

static const struct field req_fields[] = {
	FIELD(0, 0, 32, sender_id),
	FIELD(8, 0, 64, service_id),
	FIELD(16, 0, 64, guid),
	FIELD(28, 0, 32, terms.qkey),
	FIELD(32, 0, 24, terms.qpn),
	FIELD(35, 0, 8, terms.responder_resources),
	FIELD(39, 0, 8, terms.initiator_depth),
	FIELD(43, 0, 5, receiver_timeout),
	FIELD(43, 5, 2, transport),
	FIELD(43, 7, 1, terms.flow_control),
	FIELD(44, 0, 24, terms.psn),
	FIELD(47, 0, 5, sender_timeout),
	FIELD(47, 5, 3, terms.retry_count),
	FIELD(48, 0, 16, pkey),
	FIELD(50, 0, 4, path.mtu),
	FIELD(50, 5, 3, terms.rnr_retry_count),
	FIELD(51, 0, 4, retries),
	FIELD(51, 4, 1, terms.srq),
	FIELD(51, 5, 3, extended_transport),
	FIELD(88, 0, 20, path.flow_label),
	FIELD(91, 2, 6, path.rate),
	FIELD(92, 0, 8, path.traffic_class),
	FIELD(93, 0, 8, path.hop_limit),
	FIELD(94, 0, 4, path.service_level),
	FIELD(95, 0, 5, path.ack_timeout),
	{0},
};

static const struct field mra_fields[] = {
	FIELD(0, 0, 32, sender_id),
	FIELD(4, 0, 32, receiver_id),
	FIELD(8, 0, 2, subject),
	FIELD(9, 0, 5, sender_timeout),
	{0},
};

static const struct field rej_fields[] = {
	FIELD(0, 0, 32, sender_id),
	FIELD(4, 0, 32, receiver_id),
	FIELD(8, 0, 2, subject),
	FIELD(9, 0, 7, detail_bytes),
	FIELD(10, 0, 16, status),
	FIELD(12, 0, 64, guid), /* the detail of REJECT_TIMEOUT */
	{0},
};

static const struct field rep_fields[] = {
	FIELD(0, 0, 32, sender_id),
	FIELD(4, 0, 32, receiver_id),
	FIELD(8, 0, 32, terms.qkey),
	FIELD(12, 0, 24, terms.qpn),
	FIELD(16, 0, 24, xrc_qpn),
	FIELD(20, 0, 24, terms.psn),
	FIELD(24, 0, 8, terms.responder_resources),
	FIELD(25, 0, 8, terms.initiator_depth),
	FIELD(26, 0, 5, ack_delay),
	FIELD(26, 5, 2, failover),
	FIELD(26, 7, 1, terms.flow_control),
	FIELD(27, 0, 3, terms.rnr_retry_count),
	FIELD(27, 3, 1, terms.srq),
	FIELD(28, 0, 64, guid),
	{0},
};

static const struct field id_fields[] = {
	FIELD(0, 0, 32, sender_id),
	FIELD(4, 0, 32, receiver_id),
	{0},
};

static const struct field dreq_fields[] = {
	FIELD(0, 0, 32, sender_id),
	FIELD(4, 0, 32, receiver_id),
	FIELD(8, 0, 24, terms.qpn), /* the receiver's */
	{0},
};

static const struct field sidr_req_fields[] = {
	FIELD(0, 0, 32, sender_id),
	FIELD(4, 0, 16, pkey),
	FIELD(8, 0, 64, service_id),
	{0},
};

static const struct field sidr_rep_fields[] = {
	FIELD(0, 0, 32, receiver_id), FIELD(4, 0, 8, status),       FIELD(8, 0, 24, terms.qpn),
	FIELD(12, 0, 64, service_id), FIELD(20, 0, 32, terms.qkey), {0},
};

static const struct layout {
	const struct field *fields;
	uint8_t private_bytes; /* they end the datagram */
} layouts[] = {
	[CM_REQ] = {req_fields, 92},
	[CM_MRA] = {mra_fields, 222},
	[CM_REJ] = {rej_fields, 148},
	[CM_REP] = {rep_fields, 196},
	[CM_RTU] = {id_fields, 224},
	[CM_DREQ] = {dreq_fields, 220},
	[CM_DREP] = {id_fields, 224},
	[CM_SIDR_REQ] = {sidr_req_fields, 216},
	[CM_SIDR_REP] = {sidr_rep_fields, 136},
};

/* A field lies within the 8 bytes that start at its first. */
static uint64_t word_at(const uint8_t *mad, const struct field *field)
{
	uint64_t word;

	memcpy(&word, mad + field->first_bit / 8, sizeof(word));
	return be64toh(word);
}

union member {
	uint8_t u8;
	uint16_t u16;
	uint32_t u32;
	uint64_t u64;
};

static uint64_t member_get(const struct cm_message *message, const struct field *field)
{
	union member member = {.u64 = 0};
	size_t bytes = field->member_bytes;

	memcpy(&member, (const char *)message + field->member, bytes);
	return bytes == 1 ? member.u8 : bytes == 2 ? member.u16 : bytes == 4 ? member.u32 : member.u64;
}

static void member_set(struct cm_message *message, const struct field *field, uint64_t value)
{
	union member member = {.u64 = value};

	if (field->member_bytes == 1)
		member.u8 = value;
	else if (field->member_bytes == 2)
		member.u16 = value;
	else if (field->member_bytes == 4)
		member.u32 = value;
	memcpy((char *)message + field->member, &member, field->member_bytes);
}

static void pack_fields(const struct field *field, const struct cm_message *message, uint8_t *mad)
{
	for (; field->bits; field++) {
		uint64_t placed = member_get(message, field) << (64 - field->bits) >> field->first_bit % 8;
		uint64_t word = htobe64(word_at(mad, field) | placed);

		memcpy(mad + field->first_bit / 8, &word, sizeof(word));
	}
}

static void unpack_fields(const struct field *field, const uint8_t *mad, struct cm_message *message)
{
	for (; field->bits; field++)
		member_set(message, field, word_at(mad, field) << field->first_bit % 8 >> (64 - field->bits));
}

size_t mad_private_bytes(enum cm_kind kind)
{
	return kind < ARRAY_SIZE(layouts) ? layouts[kind].private_bytes : 0;
}

void mad_pack(const struct cm_message *message, uint8_t mad[MAD_BYTES])
{
	const struct layout *layout = &layouts[message->kind];

	memset(mad, 0, MAD_BYTES);
	memcpy(mad, signature, sizeof(signature));
	pack_fields(common_fields, message, mad);
	pack_fields(layout->fields, message, mad);
	memcpy(mad + MAD_BYTES - layout->private_bytes, message->private_data, layout->private_bytes);
	if (message->kind == CM_REQ) {
		memset(mad + REQ_LIDS, 0xff, 2 * sizeof(uint16_t)); /* permissive: RoCE has no LIDs */
		memcpy(mad + REQ_SOURCE_GID, &message->source, sizeof(union ibv_gid));
		memcpy(mad + REQ_DESTINATION_GID, &message->destination, sizeof(union ibv_gid));
	}
}

bool mad_unpack(const uint8_t *mad, size_t length, const union ibv_gid *source,
		const union ibv_gid *destination, struct cm_message *message)
{
	if (length != MAD_BYTES || memcmp(mad, signature, sizeof(signature)) != 0)
		return false;
	/* The GIDs in a REQ are ignored: they could aim our QP at a third host. */
	*message = (struct cm_message){.source = *source, .destination = *destination};
	unpack_fields(common_fields, mad, message);

	size_t private_bytes = mad_private_bytes(message->kind);

	if (!private_bytes)
		return false;
	unpack_fields(layouts[message->kind].fields, mad, message);
	memcpy(message->private_data, mad + MAD_BYTES - private_bytes, private_bytes);
	return true;
}

enum ibv_qp_type mad_qp_type(const struct cm_message *request)
{
	if (request->kind == CM_SIDR_REQ)
		return IBV_QPT_UD;
	if (request->transport == TRANSPORT_RC)
		return IBV_QPT_RC;
	if (request->transport == TRANSPORT_UC)
		return IBV_QPT_UC;
	if (request->transport == TRANSPORT_EXTENDED && request->extended_transport == EXTENDED_XRC)
		return IBV_QPT_XRC_RECV;
	return 0;
}
