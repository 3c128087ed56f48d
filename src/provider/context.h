/* A device context and a protection domain, as the provider has them. */
#pragma once

#include "base/lock.h"
#include "fabric/view.h"

#include <errno.h>

/* From an index in the function to this context's object. Sparse, and read without a lock. */
struct object_maps {
	struct qp *_Atomic qp[MAX_QPS];
	struct cq *_Atomic cq[MAX_CQS];
	struct srq *_Atomic srq[MAX_SRQS];
};

struct context {
	struct function *function;
	struct control_page *control;
	struct doorbell_records *records;
	struct object_maps *objects;
	uint32_t async_eq;
	atomic_bool probing; /* the last QP destroyed was never used: a client is trying out capacities */
	atomic_bool fatal_reported;
	struct qp *xrc_qps;         /* the XRC receive QPs that it has open, under context.mutex */
	struct verbs_context verbs; /* last: programs find its slots by counting back from verbs.context */
};

static inline struct context *to_context(struct ibv_context *context)
{
	return container_of(context, struct context, verbs.context);
}

static inline struct function *function_of(struct ibv_context *context)
{
	return to_context(context)->function;
}

/* verbs.handle is the PD's index. A parent domain has the handle of the PD that it wraps. */
struct pd {
	struct ibv_pd verbs;
	struct ibv_td *thread_domain;
	bool is_parent_domain;
	struct ibv_pd *wrapped; /* by a parent domain */
	_Atomic uint32_t users; /* of this structure */
};

/* Each object in a PD holds it, so that it cannot be deallocated first. */
void pd_hold(struct ibv_pd *pd);
void pd_release(struct ibv_pd *pd);

/* Part of holding, and all that an imported MR does: keeps the structure beyond ibv_unimport_pd(). */
void pd_reference(struct ibv_pd *pd);
void pd_unreference(struct ibv_pd *pd);

/* Whether the program has promised to use the PD's queues from one thread at a time. */
static inline bool pd_is_single_threaded(struct ibv_pd *pd)
{
	return container_of(pd, struct pd, verbs)->thread_domain;
}

/* EINVAL unless an object that is given to a verb belongs to the verb's context. */
int check_context(const struct ibv_context *expected, const struct ibv_context *found, const char *object);

/* Zeroed memory for the provider's side of an object. Explains. */
void *object_alloc(size_t bytes);

/* The two ways in which an error crosses the public boundary. */
static inline int verb_status(int error)
{
	if (error)
		errno = error;
	return error;
}

static inline void *verb_failed(int error)
{
	errno = error;
	return NULL;
}

/* Each file of verbs fills in its own slots of a new context. */
void install_query_verbs(struct verbs_context *verbs);
void install_domain_verbs(struct verbs_context *verbs);
void install_memory_verbs(struct verbs_context *verbs);
void install_cq_verbs(struct verbs_context *verbs);
void install_srq_verbs(struct verbs_context *verbs);
void install_qp_verbs(struct verbs_context *verbs);
void install_xrc_verbs(struct verbs_context *verbs);
