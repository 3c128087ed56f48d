/* This process's mappings of functions, its own and its peers' alike. Nothing read through a view is
 * trusted: every index is masked and every address bounded here. */
#pragma once

#include "base/order.h"
#include "fabric/link.h"

/* A function is mapped again, four times as long, when an address lies past the mapping. Earlier mappings
 * stay, so pointers never move. */
enum { VIEW_LEVELS = 4, VIEW_FIRST_SHIFT = 30 };

struct aperture_mappings;

/* Views are static. One is pointed at another function only after its own is gone. */
struct function {
	_Atomic uint32_t id;
	struct function_tables *tables;
	char *_Atomic base;
	_Atomic uint64_t mapped_bytes; /* stored after `base` */
	char *levels[VIEW_LEVELS];
	struct aperture_mappings *_Atomic apertures;
};

extern struct function function_views[MAX_FUNCTIONS];

static inline bool function_exists(uint32_t id)
{
	return id && load_acquire(&directory->functions[id % MAX_FUNCTIONS].id) == id;
}

/* NULL with errno set; ENOENT if the function is gone. */
struct function *function_attach(uint32_t id);

/* The same, with no system call for a function that is mapped. */
static inline struct function *function_find(uint32_t id)
{
	struct function *view = &function_views[id % MAX_FUNCTIONS];

	return likely(load_acquire(&view->id) == id && function_exists(id)) ? view : function_attach(id);
}

/* The function that has a QP or XRC SRQ number, and the object's index there. */
struct function *function_by_number(enum number_kind kind, uint32_t number, uint32_t *index);

static inline struct control_page *control_of(const struct function *function)
{
	return &function->tables->control;
}

/* The bytes at an offset in the function; NULL if there are none. */
void *function_bytes(struct function *function, uint64_t address, uint64_t length);

/* Maps as far as the function's heap reaches, so that no good address leads function_at() astray. The
 * heap advances the epoch when it may have outgrown a mapping. False with errno set. */
static inline bool function_map_heap(struct function *function)
{
	uint64_t used = __atomic_load_n(&control_of(function)->heap.used, __ATOMIC_RELAXED);
	uint64_t end = HEAP_START + MIN(used, FUNCTION_BYTES - HEAP_START);

	return likely(end <= load_acquire(&function->mapped_bytes)) || function_bytes(function, 0, end);
}

enum { FUNCTION_AT_MAX_BYTES = 1 << 17 };

void *function_at_slowly(struct function *function, uint64_t address, uint64_t length);

/* The same for at most FUNCTION_AT_MAX_BYTES, and never NULL: a wild address leads to a scratch area. */
static inline void *function_at(struct function *function, uint64_t address, uint64_t length)
{
	if (likely(address <= load_acquire(&function->mapped_bytes) - length))
		return load_relaxed(&function->base) + address;
	return function_at_slowly(function, address, length);
}

static inline struct pd_context *pd_at(const struct function *function, uint32_t index)
{
	return &function->tables->pd[index % MAX_PDS];
}

static inline struct key_context *key_at(const struct function *function, uint32_t index)
{
	return &function->tables->key[index % MAX_KEYS];
}

static inline struct aperture_context *aperture_at(const struct function *function, uint32_t index)
{
	return &function->tables->aperture[index % MAX_APERTURES];
}

static inline struct dm_context *dm_at(const struct function *function, uint32_t index)
{
	return &function->tables->dm[index % MAX_DMS];
}

static inline struct eq_context *eq_at(const struct function *function, uint32_t index)
{
	return &function->tables->eq[index % MAX_EQS];
}

static inline struct cq_context *cq_at(const struct function *function, uint32_t index)
{
	return &function->tables->cq[index % MAX_CQS];
}

static inline struct srq_context *srq_at(const struct function *function, uint32_t index)
{
	return &function->tables->srq[index % MAX_SRQS];
}

static inline struct qp_context *qp_at(const struct function *function, uint32_t index)
{
	return &function->tables->qp[index % MAX_QPS];
}

/* Where this process has an aperture of the function, mapping it if need be; NULL if it cannot. The
 * pointer is good for as long as an MR that uses the aperture is. */
char *function_aperture(struct function *function, uint32_t index, uint64_t *length, bool *writable);

/* Unmaps the apertures of a view whose function has gone. The caller holds the view lock. */
void function_forget_apertures(struct function *function);
