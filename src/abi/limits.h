/* The device's limits. Each is enforced and advertised from here. */
#pragma once

#include <stdint.h>

/* Part of the daemon's address, so that two releases can run side by side. Raise it in a release that changes
 * this folder. Between releases, the build's ABI_FINGERPRINT keeps different layouts apart. */
#define ABI_VERSION 1

#define DEVICE_NAME "verbena0"
#define DEVICE_GUID UINT64_C(0x025642fffe4e4131)
#define MAX_MESSAGE_BYTES (UINT64_C(1) << 31)
#define MAX_MR_BYTES (UINT64_C(1) << 43)

enum {
	DEVICE_VENDOR_ID = 0x025642,
	DEVICE_PART_ID = 0x5642,
	DEVICE_PORT = 1,
	DEVICE_MTU = 4096,
	DEFAULT_PKEY = 0xffff,
	MAX_GIDS = 32,

	/* In a fabric. */
	MAX_FUNCTIONS = 1 << 12,
	MAX_SPACES = 1 << 12,
	MAX_AGENTS = 1 << 14,
	MAX_MULTICAST_ATTACHMENTS = 1 << 13,
	MAX_CONNECTIONS = 1 << 18, /* ends of connections, in the connection manager */

	/* In a function. */
	MAX_QPS = 1 << 18,
	MAX_CQS = 1 << 18,
	MAX_SRQS = 1 << 16,
	MAX_EQS = 1 << 16,
	MAX_PDS = 1 << 20,
	MAX_KEYS = 1 << 21, /* MRs and MWs together */
	MAX_APERTURES = 1 << 12,
	MAX_DMS = 1 << 12,
	MAX_DM_BYTES = 1 << 22,

	/* In a queue or a request. */
	MAX_WQES = 1 << 15,
	MAX_CQES = 1 << 22,
	MAX_SGES = 64,
	MAX_INLINE_BYTES = 1024,
	MAX_READ_DEPTH = 128,
	MAX_XRC_OPENERS = 1024,
	EQ_DEPTH = 1 << 16,
};
