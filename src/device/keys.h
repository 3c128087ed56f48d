/* From keys and addresses to bytes: the checks that an MR or MW makes, and a per-agent cache of them. */
#pragma once

#include "device/agent.h"

/* Rights beside enum ibv_access_flags, whose last two older headers lack. */
enum key_role { AS_LKEY = 1 << 30, AS_RKEY = 1 << 29 };
enum { ACCESS_FLUSH_GLOBAL = 1 << 8, ACCESS_FLUSH_PERSISTENT = 1 << 9 };

/* Who uses a key, and for what. */
struct key_use {
	enum side side; /* whose function has the key */
	uint32_t pd;
	uint32_t qpn;
	uint32_t rights;
};

/* The bytes of a request at one end. */
struct buffer {
	char *bytes; /* where this process has all of them in a row, or NULL */
	uint64_t length;
	uint64_t claim_bits;
	struct key_use use;
	unsigned count;                      /* 0 for plain memory, such as inline data or a packet */
	const struct data_segment *segments; /* a private copy */
	uint32_t private_space;              /* the one process whose private memory holds them all, or 0 */
	uint64_t host_start, host_end;       /* bounds them there */
	bool doubted;
};

/* The program may have unmapped the buffer, so only system calls are to touch its private memory. */
static inline void buffer_doubt(struct buffer *buffer)
{
	buffer->bytes = NULL;
	buffer->doubted = true;
}

static inline struct buffer plain_buffer(void *bytes, uint64_t length)
{
	return (struct buffer){.bytes = bytes, .length = length};
}

bool region_load(struct agent *agent, struct region *region, enum side side, uint32_t key);
void region_translate(struct agent *agent, struct region *region, enum side side, uint64_t offset,
		      uint64_t length);

/* NULL if the function has no such valid key. Good until the next call. */
static HOT_INLINE struct region *region_find(struct agent *agent, enum side side, uint32_t key)
{
	/* A function's lkeys and rkeys differ in bit 7, and functions differ in their salts. */
	struct region *region = &agent->regions[(key >> 7) % REGION_CACHE_ENTRIES];

	if (likely(region->key == key && region->epoch == agent->visits[side].epoch))
		return region;
	return region_load(agent, region, side, key) ? region : NULL;
}

/* The first extent of a segment, if its key allows the use. */
static HOT_INLINE bool segment_translate(struct agent *agent, struct key_use use, struct data_segment segment,
					 struct extent *extent, uint64_t *claim_bits)
{
	struct region *region = region_find(agent, use.side, segment.lkey);

	if (unlikely(!region || region->pd != use.pd || use.rights & ~region->rights ||
		     (use.rights & AS_RKEY && region->qpn && region->qpn != use.qpn)))
		return false;

	uint64_t length = segment.length;

	if (unlikely(!range_within(segment.address, length, region->run_iova, region->run.length))) {
		if (!range_within(segment.address, length, region->iova, region->length))
			return false;
		region_translate(agent, region, use.side, segment.address - region->iova, length);
		length = MIN(length, region->run_iova + region->run.length - segment.address);
	}

	const struct extent *run = &region->run;
	uint64_t skip = segment.address - region->run_iova;

	*extent = (struct extent){run->bytes ? run->bytes + skip : NULL, run->address + skip, length,
				  run->space, run->kind};
	*claim_bits |= region->claim_bits;
	return true;
}

/* The lowest of some access flags, without its IBV_ACCESS_. */
const char *access_right_name(uint32_t rights);

/* These say why a key did not allow a use. */
void blame_range_of_key(struct agent *agent, const struct key_use *use, uint32_t key, uint64_t address,
			uint64_t length) COLD;
void blame_segment(struct agent *agent, const struct key_use *use, struct data_segment segment) COLD;

/* Checks the segments, and fills in the rest of the buffer. Blames. */
static HOT_INLINE bool buffer_check(struct agent *agent, struct buffer *buffer, struct key_use use,
				    const struct data_segment *segments, unsigned count)
{
	*buffer = (struct buffer){.use = use, .count = count, .segments = segments, .host_start = UINT64_MAX};
	for (unsigned i = 0; i < count; i++) {
		struct extent extent;

		if (unlikely(!segment_translate(agent, use, segments[i], &extent, &buffer->claim_bits))) {
			blame_segment(agent, &buffer->use, segments[i]);
			return false;
		}

		bool plain = extent.length == segments[i].length && extent.kind <= EXTENT_SHARED;

		buffer->bytes = plain && count == 1 ? extent.bytes : NULL;
		plain = plain && extent.kind == EXTENT_PRIVATE &&
			(!i || extent.space == buffer->private_space);
		buffer->private_space = plain ? extent.space : 0;
		buffer->host_start = MIN(buffer->host_start, extent.address);
		buffer->host_end = MAX(buffer->host_end, extent.address + segments[i].length);
		buffer->length += segments[i].length;
	}
	return true;
}

/* Tells revokers that the agent is about to touch the buffer. */
static inline void buffer_claim(struct agent *agent, const struct buffer *buffer)
{
	_Atomic uint64_t *keys = &agent->slot->claims[buffer->use.side].keys;

	store_relaxed(keys, load_relaxed(keys) | buffer->claim_bits);
}
