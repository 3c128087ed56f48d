/* The verbs of memory regions. */
#include "provider/mr.h"

#include "base/explain.h"
#include "driver/mr.h"
#include "provider/verbs.h"

#include <stdlib.h>

static struct ibv_mr *new_mr(struct ibv_pd *pd, uint32_t index, void *address)
{
	const struct key_context *key = key_at(function_of(pd->context), index);
	struct ibv_mr *mr = malloc(sizeof(*mr));

	if (!mr)
		return verb_failed(refuse(ENOMEM, "no memory for an MR"));
	*mr = (struct ibv_mr){
		.context = pd->context,
		.pd = pd,
		.addr = address,
		.length = key->length,
		.handle = index,
		.lkey = key->lkey,
		.rkey = key->rkey,
	};
	return mr;
}

struct ibv_mr *mr_adopt(struct ibv_pd *pd, uint32_t index, void *address)
{
	struct ibv_mr *mr = new_mr(pd, index, address);

	if (!mr) {
		mr_deregister(function_of(pd->context), index);
		return verb_failed(ENOMEM);
	}
	pd_hold(pd);
	return mr;
}

struct ibv_mr *provider_reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned access)
{
	struct mr_request request = {pd->handle, access, (uintptr_t)addr, length, iova};
	uint32_t index;
	int error = mr_register(function_of(pd->context), request, &index);

	return error ? verb_failed(error) : mr_adopt(pd, index, addr);
}

static struct ibv_mr *alloc_null_mr(struct ibv_pd *pd)
{
	uint32_t index;
	int error = mr_register_null(function_of(pd->context), pd->handle, &index);

	return error ? verb_failed(error) : mr_adopt(pd, index, NULL);
}

/* Another process that shares the context may have deregistered it. */
static int check_registered(const struct ibv_mr *mr)
{
	const struct key_context *key = mr_find(function_of(mr->context), mr->handle);

	if (!key || key->lkey != mr->lkey)
		return refuse(EINVAL, "the MR with handle %u and lkey 0x%x is not registered", mr->handle,
			      mr->lkey);
	return 0;
}

int provider_dereg_mr(struct ibv_mr *mr)
{
	int error = check_registered(mr);

	if (!error)
		error = mr_deregister(function_of(mr->context), mr->handle);
	if (error)
		return verb_status(error);
	pd_release(mr->pd);
	free(mr);
	return 0;
}

static int check_rereg(const struct ibv_mr *mr, int flags, const struct ibv_pd *pd, const void *addr,
		       size_t length, int access)
{
	enum key_kind kind = key_at(function_of(mr->context), mr->handle)->kind;

	if (kind == KEY_MR_NULL || kind == KEY_MR_DEVICE)
		return refuse(EINVAL, "cannot re-register lkey 0x%x: it is %s", mr->lkey,
			      kind == KEY_MR_NULL ? "a null MR" : "in device memory");
	if (flags & ~IBV_REREG_MR_FLAGS_SUPPORTED)
		return refuse(EINVAL, "cannot re-register: flags 0x%x are unknown",
			      flags & ~IBV_REREG_MR_FLAGS_SUPPORTED);
	if (flags & IBV_REREG_MR_CHANGE_TRANSLATION && (!addr || !length))
		return refuse(EINVAL, "cannot re-register: the new range, %zu bytes at %p, is empty", length,
			      addr);
	if (access && !(flags & IBV_REREG_MR_CHANGE_ACCESS))
		return refuse(EINVAL, "cannot re-register: access 0x%x needs IBV_REREG_MR_CHANGE_ACCESS",
			      access);
	if (flags & IBV_REREG_MR_CHANGE_PD && (!pd || pd->context != mr->context))
		return refuse(EINVAL, "cannot re-register: the new PD is not one of the MR's context");
	return check_registered(mr);
}

int provider_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length, int access)
{
	if (verb_status(check_rereg(mr, flags, pd, addr, length, access)))
		return IBV_REREG_MR_ERR_INPUT;

	struct ibv_pd *new_pd = flags & IBV_REREG_MR_CHANGE_PD ? pd : mr->pd;
	struct mr_request request = {new_pd->handle, access, (uintptr_t)addr, length, (uintptr_t)addr};

	if (verb_status(mr_reregister(function_of(mr->context), mr->handle, flags, request)))
		return IBV_REREG_MR_ERR_CMD;
	pd_hold(new_pd);
	pd_release(mr->pd);
	mr->pd = new_pd;
	if (flags & IBV_REREG_MR_CHANGE_TRANSLATION) {
		mr->addr = addr;
		mr->length = length;
	}
	return 0;
}

struct ibv_mr *ibv_import_mr(struct ibv_pd *pd, uint32_t mr_handle)
{
	const struct key_context *key = mr_find(function_of(pd->context), mr_handle);

	if (!key)
		return verb_failed(
			refuse(ENOENT, "cannot import: the context has no MR with handle %u", mr_handle));
	if (key->pd != pd->handle)
		return verb_failed(refuse(EINVAL, "cannot import MR %u into PD %u: it is in PD %u", mr_handle,
					  pd->handle, key->pd));

	struct ibv_mr *mr = new_mr(pd, mr_handle, NULL);

	if (mr)
		pd_reference(pd);
	return mr;
}

void ibv_unimport_mr(struct ibv_mr *mr)
{
	pd_unreference(mr->pd);
	free(mr);
}

static int advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		     struct ibv_sge *sg_list, uint32_t num_sges)
{
	int error = 0;

	if ((unsigned)advice > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		return verb_status(refuse(EOPNOTSUPP, "advice %u for an MR is unknown", advice));
	if (flags & ~IBV_ADVISE_MR_FLAG_FLUSH)
		return verb_status(refuse(EINVAL, "cannot prefetch: flags 0x%x are unknown", flags));
	if (!num_sges)
		return verb_status(refuse(EINVAL, "cannot prefetch: the list of ranges is empty"));
	for (uint32_t i = 0; i < num_sges && !error; i++)
		error = mr_prefetch(function_of(pd->context), pd->handle, advice, flags, &sg_list[i]);
	return verb_status(error);
}

void install_memory_verbs(struct verbs_context *verbs)
{
	verbs->alloc_null_mr = alloc_null_mr;
	verbs->advise_mr = advise_mr;
	install_window_verbs(verbs);
	install_dm_verbs(verbs);
}
