/* A function: the sparse memory file behind one device context. Fixed tables come first, then the heap
 * that holds queue buffers, translation tables and device memory. All zeros is a valid empty function. */
#pragma once

#include "abi/contexts.h"

#define FUNCTION_BYTES (UINT64_C(1) << 36)

/* A device address, as tables hold it. The top two bits say what the rest is. */
enum address_kind {
	ADDRESS_FUNCTION, /* an offset in the function */
	ADDRESS_HOST,     /* an address in the space that registered the MR */
	ADDRESS_APERTURE, /* an aperture's index in 61:44, and APERTURE_BIAS + an offset in it below that */
};

enum { ADDRESS_KIND_SHIFT = 62, APERTURE_INDEX_SHIFT = 44 };

/* An MR's first page may start before its aperture does. */
#define APERTURE_BIAS (UINT64_C(1) << 32)

static inline uint64_t host_device_address(uint64_t host_address)
{
	return (uint64_t)ADDRESS_HOST << ADDRESS_KIND_SHIFT | host_address;
}

static inline uint64_t aperture_device_address(uint32_t index)
{
	return (uint64_t)ADDRESS_APERTURE << ADDRESS_KIND_SHIFT | (uint64_t)index << APERTURE_INDEX_SHIFT |
	       APERTURE_BIAS;
}

enum table { TABLE_PD, TABLE_KEY, TABLE_APERTURE, TABLE_DM, TABLE_EQ, TABLE_CQ, TABLE_SRQ, TABLE_QP, TABLES };

/* Lists hold 1 + an index. */
struct slot_list {
	uint32_t first, last, length;
};

struct slot_pool {
	_Atomic uint32_t fresh; /* no slot from this one on has been used */
	uint32_t in_use;
	struct slot_list free;
	struct slot_list worn; /* slots that are used again only when no other is left */
};

enum { HEAP_PAGE_SHIFT = 12, HEAP_CLASSES = 37 };

struct heap {
	uint64_t used; /* bytes of the heap's address range */
	uint64_t free[HEAP_CLASSES];
	uint64_t dm_bytes;
};

struct control_page {
	/* Advances when anything that an agent may have checked stops being true: a key, a QP's state or
	 * attributes. It starts at the function's id << 32, so no two functions share a value. */
	OWN_LINE _Atomic uint64_t epoch;
	uint64_t key_salt;
	_Atomic uint32_t id;     /* 0 once the function is gone */
	_Atomic uint32_t opener; /* the space whose life proves the function's; 0 if only the daemon knows */
	uint32_t is_xrc_domain;
	struct hull scatter_hull; /* of all its CQs */

	OWN_LINE _Atomic uint32_t handed_over_qps;
	_Atomic uint32_t last_reason;
	_Atomic shared_flag uses_wire; /* some QP has been on_wire */

	OWN_LINE shared_lock driver_lock;
	_Atomic shared_flag failed; /* by `verbena inject`: its objects can only be destroyed */
	struct slot_pool pools[TABLES];
	struct heap heap;
};

/* QPs and XRC SRQs are numbered across the fabric, in blocks. */
enum number_kind { NUMBER_QP, NUMBER_SRQ, NUMBER_KINDS };
enum { NUMBER_BLOCK_SHIFT = 6, NUMBER_BITS = 24 };

struct doorbell_records {
	struct cq_record cq[MAX_CQS];
	struct queue_record qp[MAX_QPS];
	struct queue_record srq[MAX_SRQS];
};

struct function_tables {
	struct control_page control;
	/* The QPs that have been handed over, and the words of that bitmap that may be non-zero. */
	_Atomic uint64_t handed_over_summary[MAX_QPS / 64 / 64];
	_Atomic uint64_t handed_over[MAX_QPS / 64];
	uint32_t number_blocks[NUMBER_KINDS][MAX_QPS >> NUMBER_BLOCK_SHIFT];
	struct reason reasons[REASON_SLOTS];
	struct doorbell_records records;
	struct pd_context pd[MAX_PDS];
	struct key_context key[MAX_KEYS];
	struct aperture_context aperture[MAX_APERTURES];
	struct dm_context dm[MAX_DMS];
	struct eq_context eq[MAX_EQS];
	struct cq_context cq[MAX_CQS];
	struct srq_context srq[MAX_SRQS];
	struct qp_context qp[MAX_QPS];
	/* Free lists of whole pages run through here, so that a free page stays untouched. */
	uint32_t next_free_page[FUNCTION_BYTES >> HEAP_PAGE_SHIFT];
};

#define HEAP_START (UINT64_C(768) << 20)
_Static_assert(sizeof(struct function_tables) <= HEAP_START, "the tables end before the heap");

/* Its own inverse. With it one key does not give away its neighbours', which still differ in their low bits
 * and so share no entry of a cache. */
static inline uint64_t key_scramble(const struct control_page *control, uint64_t value)
{
	enum { PLAIN_BITS = 7 };

	return value ^ mix_bits(control->key_salt + low_bits(value, PLAIN_BITS)) << PLAIN_BITS;
}

static inline uint32_t key_index(const struct control_page *control, uint32_t key)
{
	return (key_scramble(control, key >> KEY_INDEX_SHIFT) ^ control->key_salt) % MAX_KEYS;
}
