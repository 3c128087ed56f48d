/* CM messages as the 256-byte management datagrams that travel on QP 1 (InfiniBand specification, volume 1,
 * chapter 12). */
#pragma once

#include "abi/cm.h"

#include <stddef.h>

enum { MAD_BYTES = 256 };

enum cm_subject { SUBJECT_REQ, SUBJECT_REP, SUBJECT_OTHER };
enum cm_transport { TRANSPORT_RC, TRANSPORT_UC, TRANSPORT_RD, TRANSPORT_EXTENDED };
enum { EXTENDED_XRC = 1 };

enum reject_reason {
	REJECT_NO_RESOURCES = 3,
	REJECT_TIMEOUT = 4,
	REJECT_INVALID_SERVICE_ID = 8,
	REJECT_INVALID_TRANSPORT = 9,
	REJECT_STALE_CONNECTION = 10,
	REJECT_INVALID_MTU = 26,
	REJECT_BY_CONSUMER = 28,
	REJECT_VENDOR_OPTION = 35,
};

enum sidr_status { SIDR_SUCCESS, SIDR_NO_SUCH_SERVICE, SIDR_REJECTED };

void mad_pack(const struct cm_message *message, uint8_t mad[MAD_BYTES]);

/* Any bytes are safe. False unless they are a CM message of a known kind. The GIDs are the packet's. */
bool mad_unpack(const uint8_t *mad, size_t length, const union ibv_gid *source,
		const union ibv_gid *destination, struct cm_message *message);

size_t mad_private_bytes(enum cm_kind kind);

/* The type of QP that can take a REQ or SIDR_REQ; 0 if there is none. */
enum ibv_qp_type mad_qp_type(const struct cm_message *request);
