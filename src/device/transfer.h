/* Moving bytes between checked buffers, by the cheapest way that their backings allow. */
#pragma once

#include "device/keys.h"

#include <string.h>

enum transfer_result {
	TRANSFER_DONE,
	TRANSFER_STALE, /* an epoch has advanced: check everything again, then go on from `*moved` */
	TRANSFER_SOURCE_FAULT,
	TRANSFER_TARGET_FAULT,
	TRANSFER_SOURCE_GONE, /* the process that registered the memory has exited */
	TRANSFER_TARGET_GONE,
};

struct transfer {
	const struct buffer *to, *from;
	uint64_t to_offset, from_offset;
	uint32_t length;
};

/* Moves the bytes from `*moved` on, counting them there. The last byte lands last. Blames. */
enum transfer_result transfer_run(struct agent *agent, const struct transfer *transfer, uint32_t *moved);

/* The same for the first `length` bytes of both. */
enum transfer_result transfer_all(struct agent *agent, const struct buffer *to, const struct buffer *from,
				  uint32_t length);

/* One step of that, between bytes that this process has and the agent has claimed. False if it is stale. */
bool transfer_mapped(struct agent *agent, char *to, const char *from, size_t length);

/* memcpy() without the call, for the lengths at which the call would cost the most. */
static HOT_INLINE void copy_bytes(void *restrict to, const void *restrict from, size_t length)
{
	char *out = to;
	const char *in = from;

	if (length > 32) {
		memcpy(out, in, length);
	} else if (length >= 16) {
		memcpy(out, in, 16);
		memcpy(out + length - 16, in + length - 16, 16);
	} else if (length >= 8) {
		memcpy(out, in, 8);
		memcpy(out + length - 8, in + length - 8, 8);
	} else if (length >= 4) {
		memcpy(out, in, 4);
		memcpy(out + length - 4, in + length - 4, 4);
	} else if (length) {
		out[0] = in[0];
		out[length / 2] = in[length / 2];
		out[length - 1] = in[length - 1];
	}
}
