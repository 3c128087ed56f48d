/* RoCEv2 packets, from the base transport header to the ICRC (InfiniBand specification, volume 1, chapter 9
 * and annex A17). */
#pragma once

#include "abi/entries.h"

enum { ROCE_PORT = 4791, BTH_BYTES = 12, ICRC_BYTES = 4, MANAGEMENT_QPN = 1 };

/* The top three bits of an opcode. */
enum service { SERVICE_RC = 0, SERVICE_UC = 1, SERVICE_UD = 3, SERVICE_XRC = 5 };

/* A packet's kind is an enum wqe_opcode, or one of these. Only the last packet of a message says whether
 * that has an immediate or invalidates. */
enum { KIND_READ_RESPONSE = OPCODES, KIND_ACK, KIND_ATOMIC_ACK };

/* An AETH's syndrome is one of these types, and a code in its low bits. */
enum { SYNDROME_ACK = 0x00, SYNDROME_RNR = 0x20, SYNDROME_NAK = 0x60, SYNDROME_CODE_MASK = 0x1f };
enum { ACK_WITHOUT_CREDITS = SYNDROME_ACK | 0x1f };
enum { NAK_SEQUENCE = SYNDROME_NAK, NAK_INVALID_REQUEST, NAK_ACCESS_ERROR, NAK_OPERATION_ERROR };

enum { FLUSH_TYPE_MASK = 0xf, FLUSH_SELECTS_WHOLE_MR = 1 << 4 };

/* One packet, or a run of one message's packets that packet_merge() has joined. */
struct packet {
	uint8_t service;
	uint8_t kind;
	bool is_first, is_last;
	bool solicited;
	bool wants_ack;
	uint32_t qpn;
	uint32_t psn;
	uint32_t count;
	uint32_t payload_bytes;
	uint32_t step_bytes; /* the payload of each packet but the last */
	uint8_t *payload;

	/* The extended headers that the opcode has. The rest are zero. */
	uint32_t qkey, source_qpn;
	uint32_t srqn;
	uint32_t flush;
	uint32_t rkey, length;
	uint32_t syndrome, msn;
	uint32_t immediate; /* or the key to invalidate */
	uint64_t address;
	uint64_t swap_or_add, compare;
	uint64_t original;
};

static inline bool packet_is_response(const struct packet *packet)
{
	return packet->kind >= OPCODES;
}

static inline uint32_t psn_wrap(uint32_t psn)
{
	return psn & 0xffffff;
}

/* How far `psn` is ahead of `base`, on the circle of 24 bits. */
static inline int32_t psn_distance(uint32_t psn, uint32_t base)
{
	return (int32_t)((psn - base) << 8) >> 8;
}

enum service service_of(enum ibv_qp_type type);

/* The kind that the packets before a message's last one have. */
unsigned leading_kind(unsigned kind);

/* Any bytes are safe. False unless they are a well-formed packet; the ICRC is not looked at. */
bool packet_parse(uint8_t *bytes, size_t length, struct packet *packet);

/* With its padding and ICRC. */
uint32_t packet_bytes(const struct packet *packet);

/* Writes the headers and the padding, and gives the place of the payload between them. */
uint8_t *packet_write(const struct packet *packet, uint8_t *bytes);

/* Joins `next` to a run, if it carries on the same message. Its payload, which must lie later in the same
 * buffer, moves up against the run's. */
bool packet_merge(struct packet *run, const struct packet *next);

/* Drops the first `count` packets of a run that has more. */
void packet_skip(struct packet *run, uint32_t count);

/* Whether the payload is cut as this path MTU demands. */
bool packet_fits_mtu(const struct packet *run, uint32_t mtu);
