/* Protection, thread and parent domains. */
#include "base/explain.h"
#include "driver/pd.h"
#include "provider/context.h"
#include "provider/verbs.h"

#include <stdlib.h>

struct thread_domain {
	struct ibv_td verbs;
	_Atomic uint32_t users;
};

static struct pd *to_pd(struct ibv_pd *verbs)
{
	return container_of(verbs, struct pd, verbs);
}

static struct thread_domain *to_thread_domain(struct ibv_td *verbs)
{
	return container_of(verbs, struct thread_domain, verbs);
}

void pd_reference(struct ibv_pd *pd)
{
	atomic_fetch_add(&to_pd(pd)->users, 1);
}

void pd_unreference(struct ibv_pd *pd)
{
	if (!atomic_fetch_sub(&to_pd(pd)->users, 1))
		free(to_pd(pd));
}

static void count_user(struct ibv_pd *pd, int change)
{
	if (!to_pd(pd)->is_parent_domain)
		atomic_fetch_add(&pd_at(function_of(pd->context), pd->handle)->users, change);
}

void pd_hold(struct ibv_pd *pd)
{
	count_user(pd, 1);
	pd_reference(pd);
}

void pd_release(struct ibv_pd *pd)
{
	count_user(pd, -1);
	pd_unreference(pd);
}

/* `pd` has the handle, unless there is an error. */
static struct ibv_pd *finish_pd(struct ibv_context *context, struct pd *pd, int error)
{
	if (error) {
		free(pd);
		return verb_failed(error);
	}
	pd->verbs.context = context;
	return &pd->verbs;
}

struct ibv_pd *provider_alloc_pd(struct ibv_context *context)
{
	struct pd *pd = object_alloc(sizeof(*pd));

	return finish_pd(context, pd, pd ? pd_create(function_of(context), &pd->verbs.handle) : ENOMEM);
}

struct ibv_pd *ibv_import_pd(struct ibv_context *context, uint32_t handle)
{
	struct pd *pd = object_alloc(sizeof(*pd));

	if (pd)
		pd->verbs.handle = handle;
	return finish_pd(context, pd, pd ? pd_check(function_of(context), handle) : ENOMEM);
}

void ibv_unimport_pd(struct ibv_pd *pd)
{
	pd_unreference(pd);
}

static int release_parent_domain(struct pd *parent)
{
	uint32_t users = load_relaxed(&parent->users);

	if (users)
		return refuse(EBUSY, "the parent domain is still used by %u objects", users);
	if (parent->thread_domain)
		atomic_fetch_sub(&to_thread_domain(parent->thread_domain)->users, 1);
	pd_release(parent->wrapped);
	return 0;
}

int provider_dealloc_pd(struct ibv_pd *verbs)
{
	struct pd *pd = to_pd(verbs);
	int error = pd->is_parent_domain ? release_parent_domain(pd)
					 : pd_destroy(function_of(verbs->context), verbs->handle);

	if (!error)
		pd_unreference(verbs);
	return verb_status(error);
}

static int check_parent_domain(struct ibv_context *context, const struct ibv_parent_domain_init_attr *attr)
{
	enum {
		/* Newer than some headers. It permits unprotected memory, which we have no use for. */
		ALLOW_CC_UNPROTECTED_ALLOC = 1 << 2,
		KNOWN = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT |
			ALLOW_CC_UNPROTECTED_ALLOC,
	};

	if (attr->comp_mask & ~KNOWN)
		return refuse(EINVAL, "a parent domain's comp_mask has unknown bits: %#x", attr->comp_mask);
	if (!attr->pd || to_pd(attr->pd)->is_parent_domain)
		return refuse(EINVAL, "a parent domain needs a PD that is not one itself");
	if (attr->td && check_context(context, attr->td->context, "thread domain"))
		return EINVAL;
	return check_context(context, attr->pd->context, "PD");
}

/* Its allocators are never called: queues lie in the function, where peers can map them. */
static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
					  struct ibv_parent_domain_init_attr *attr)
{
	int error = check_parent_domain(context, attr);
	struct pd *pd = error ? NULL : object_alloc(sizeof(*pd));

	if (!pd)
		return verb_failed(error ? error : ENOMEM);
	pd->verbs = (struct ibv_pd){context, attr->pd->handle};
	pd->is_parent_domain = true;
	pd->thread_domain = attr->td;
	pd->wrapped = attr->pd;
	pd_hold(attr->pd);
	if (attr->td)
		atomic_fetch_add(&to_thread_domain(attr->td)->users, 1);
	return &pd->verbs;
}

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	if (attr->comp_mask)
		return verb_failed(
			refuse(EINVAL, "a thread domain's comp_mask must be 0, not %#x", attr->comp_mask));

	struct thread_domain *domain = object_alloc(sizeof(*domain));

	if (!domain)
		return verb_failed(ENOMEM);
	domain->verbs.context = context;
	return &domain->verbs;
}

static int dealloc_td(struct ibv_td *verbs)
{
	uint32_t users = load_relaxed(&to_thread_domain(verbs)->users);

	if (users)
		return verb_status(
			refuse(EBUSY, "the thread domain is still used by %u parent domains", users));
	free(to_thread_domain(verbs));
	return 0;
}

void install_domain_verbs(struct verbs_context *verbs)
{
	verbs->alloc_parent_domain = alloc_parent_domain;
	verbs->alloc_td = alloc_td;
	verbs->dealloc_td = dealloc_td;
}
