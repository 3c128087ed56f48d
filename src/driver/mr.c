/* Registers, changes and deregisters MRs, with the checks and error numbers of the kernel. */
#include "driver/mr.h"

#include "base/explain.h"
#include "base/sys.h"
#include "base/units.h"
#include "device/revoke.h"
#include "driver/dm.h"
#include "driver/keys.h"
#include "driver/pbl.h"

#include <errno.h>

enum {
	ACCESS_FLUSH = 1 << 8 | 1 << 9, /* global and persistent, which older headers lack */
	ACCESS_OPTIONAL = (IBV_ACCESS_OPTIONAL_FIRST << 10) - IBV_ACCESS_OPTIONAL_FIRST,
	ACCESS_KNOWN = ((IBV_ACCESS_HUGETLB << 1) - 1) | ACCESS_FLUSH | ACCESS_OPTIONAL,
	ACCESS_REMOTE_CHANGE = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
	ACCESS_NEEDS_WRITABLE = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND,
};

static int check_access(uint32_t access)
{
	if (access & ~ACCESS_KNOWN)
		return refuse(EINVAL, "cannot register memory: access flags 0x%x are unknown",
			      access & ~ACCESS_KNOWN);
	if (access & ACCESS_REMOTE_CHANGE && !(access & IBV_ACCESS_LOCAL_WRITE))
		return refuse(EINVAL, "cannot register memory: %s needs IBV_ACCESS_LOCAL_WRITE too",
			      access & IBV_ACCESS_REMOTE_WRITE ? "IBV_ACCESS_REMOTE_WRITE"
							       : "IBV_ACCESS_REMOTE_ATOMIC");
	return 0;
}

static bool is_implicit(const struct mr_request *request)
{
	return request->access & IBV_ACCESS_ON_DEMAND && !request->address && request->length == SIZE_MAX;
}

static int check_range(const struct mr_request *request)
{
	uint64_t in_page = sys_page_bytes() - 1;

	if (is_implicit(request))
		return request->iova ? refuse(EINVAL, "an implicit on-demand MR cannot have iova 0x%lx",
					      request->iova)
				     : 0;
	if (request->length > MAX_MR_BYTES)
		return refuse(EINVAL, "cannot register %s: max_mr_size is %s", SIZE(request->length),
			      SIZE(MAX_MR_BYTES));
	/* The kernel refuses a range for touching no page, not for being empty. */
	if (!request->length && !(request->address & in_page))
		return refuse(EINVAL, "cannot register 0 bytes at 0x%lx", request->address);
	if (!range_within(request->address, request->length, 0, bit(ADDRESS_KIND_SHIFT)))
		return refuse(EINVAL, "cannot register %s at 0x%lx: no process has such addresses",
			      SIZE(request->length), request->address);
	if (request->length && request->iova + request->length - 1 < request->iova)
		return refuse(EINVAL, "cannot register %s at iova 0x%lx: the range wraps around",
			      SIZE(request->length), request->iova);
	if (request->iova && (request->iova ^ request->address) & in_page)
		return refuse(EINVAL, "cannot register 0x%lx at iova 0x%lx: their offsets in a page differ",
			      request->address, request->iova);
	return 0;
}

static enum key_kind host_kind(uint32_t access)
{
	return access & IBV_ACCESS_ON_DEMAND ? KEY_MR_ON_DEMAND : KEY_MR;
}

static int translate(struct function *function, const struct mr_request *request, struct pbl *pbl)
{
	int error = check_range(request);

	if (!error)
		error = fabric_join();
	if (error)
		return error;
	if (host_kind(request->access) == KEY_MR)
		return pbl_create(function, request->address, request->length,
				  request->access & ACCESS_NEEDS_WRITABLE, pbl);
	*pbl = pbl_on_demand(request->address, request->length);
	return 0;
}

static void set_translation(struct key_context *key, const struct mr_request *request, const struct pbl *pbl)
{
	key->length = request->length;
	key->host_address = request->address;
	key->space = load_relaxed(&membership->space);
	key->page_offset = pbl->page_offset;
	key->pbl = pbl->map;
}

static void make_valid(struct key_context *key, const struct mr_request *request)
{
	key->pd = request->pd;
	key->access = request->access & ~ACCESS_OPTIONAL;
	key->iova = request->iova;
	store_release(&key->valid, 1);
}

/* Takes over the PBL, even when it fails. */
static int create(struct function *function, enum key_kind kind, const struct mr_request *request,
		  struct pbl *pbl, uint32_t *index)
{
	int error = key_alloc(function, kind, request->pd, index);

	if (error) {
		pbl_destroy(function, &pbl->map);
		return error;
	}
	set_translation(key_at(function, *index), request, pbl);
	make_valid(key_at(function, *index), request);
	return 0;
}

int mr_register(struct function *function, struct mr_request request, uint32_t *index)
{
	struct pbl pbl;
	int error = check_access(request.access);

	if (request.access & IBV_ACCESS_ZERO_BASED)
		request.iova = 0;
	if (!error)
		error = translate(function, &request, &pbl);
	return error ? error : create(function, host_kind(request.access), &request, &pbl, index);
}

static int check_dm_request(struct function *function, uint32_t dm, const struct mr_request *request)
{
	if (!(request->access & IBV_ACCESS_ZERO_BASED))
		return refuse(EINVAL, "an MR in device memory needs IBV_ACCESS_ZERO_BASED");
	if (request->access & IBV_ACCESS_ON_DEMAND)
		return refuse(EINVAL, "an MR in device memory cannot have IBV_ACCESS_ON_DEMAND");

	int error = check_access(request->access);

	return error ? error : dm_check_range(function, dm, request->address, request->length);
}

int mr_register_dm(struct function *function, uint32_t dm, struct mr_request request, uint32_t *index)
{
	struct dm_context *memory = dm_at(function, dm);
	struct pbl pbl;
	int error = check_dm_request(function, dm, &request);

	if (!error)
		error = pbl_create_in_function(function, memory->address + request.address, request.length,
					       &pbl);
	if (!error)
		error = create(function, KEY_MR_DEVICE, &request, &pbl, index);
	if (error)
		return error;
	key_at(function, *index)->dm = dm;
	atomic_fetch_add(&memory->users, 1);
	return 0;
}

int mr_register_null(struct function *function, uint32_t pd, uint32_t *index)
{
	struct mr_request request = {.pd = pd, .access = IBV_ACCESS_LOCAL_WRITE, .length = SIZE_MAX};

	return create(function, KEY_MR_NULL, &request, &(struct pbl){0}, index);
}

const struct key_context *mr_find(const struct function *function, uint32_t index)
{
	const struct key_context *key = key_at(function, index);

	return index < MAX_KEYS && load_acquire(&key->slot.live) && !key_kind_is_window(key->kind) ? key
												   : NULL;
}

/* The count is read again afterwards, because a bind may have been under way. */
static int revoke_unless_bound(struct function *function, uint32_t index, const char *verb)
{
	struct key_context *key = key_at(function, index);
	uint32_t windows = load_acquire(&key->bound_windows);

	if (!windows) {
		revoke_key(function, index);
		windows = load_acquire(&key->bound_windows);
	}
	if (!windows)
		return 0;
	store_release(&key->valid, 1);
	return refuse(EBUSY, "cannot %s the MR with lkey 0x%x: %u memory window(s) are still bound to it",
		      verb, key->lkey, windows);
}

int mr_deregister(struct function *function, uint32_t index)
{
	struct key_context *key = key_at(function, index);
	int error = revoke_unless_bound(function, index, "deregister");

	if (error)
		return error;
	pbl_destroy(function, &key->pbl);
	if (key->kind == KEY_MR_DEVICE)
		atomic_fetch_sub(&dm_at(function, key->dm)->users, 1);
	key_free(function, index);
	return 0;
}

static struct mr_request merge(const struct key_context *key, unsigned changes, struct mr_request request)
{
	if (!(changes & IBV_REREG_MR_CHANGE_PD))
		request.pd = key->pd;
	if (!(changes & IBV_REREG_MR_CHANGE_ACCESS))
		request.access = key->access;
	if (!(changes & IBV_REREG_MR_CHANGE_TRANSLATION)) {
		request.address = key->host_address;
		request.length = key->length;
		request.iova = key->iova;
	}
	if (request.access & IBV_ACCESS_ZERO_BASED)
		request.iova = 0;
	return request;
}

/* Whether the memory has to be looked at again for these access flags. */
static bool outgrows_translation(const struct key_context *key, uint32_t access)
{
	return host_kind(access) != key->kind ||
	       (access & ACCESS_NEEDS_WRITABLE && !(key->access & ACCESS_NEEDS_WRITABLE));
}

static int retranslate(struct function *function, uint32_t index, const struct mr_request *request)
{
	struct key_context *key = key_at(function, index);
	struct mtr_region old = key->pbl;
	struct pbl pbl;
	int error = translate(function, request, &pbl);

	if (error)
		return error;
	error = revoke_unless_bound(function, index, "re-register");
	if (!error) {
		key->kind = host_kind(request->access);
		set_translation(key, request, &pbl);
		make_valid(key, request);
	}
	pbl_destroy(function, error ? &pbl.map : &old);
	return error;
}

int mr_reregister(struct function *function, uint32_t index, unsigned changes, struct mr_request request)
{
	struct key_context *key = key_at(function, index);

	request = merge(key, changes, request);

	int error = check_access(request.access);

	if (error)
		return error;
	if (changes & IBV_REREG_MR_CHANGE_TRANSLATION)
		return retranslate(function, index, &request);
	if (outgrows_translation(key, request.access))
		return key->space == load_relaxed(&membership->space)
			       ? retranslate(function, index, &request)
			       : refuse(EINVAL,
					"only the process that registered lkey 0x%x can give it access 0x%x",
					key->lkey, request.access);
	error = revoke_unless_bound(function, index, "re-register");
	if (!error)
		make_valid(key, &request);
	return error;
}
