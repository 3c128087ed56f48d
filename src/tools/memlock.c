#include "tools/memlock.h"

#include "base/sys.h"
#include "provider/verbs.h"
#include "tools/call.h"

static _Atomic uint64_t locked_bytes;

/* Every page that a range touches counts, however many other MRs have it. The provider refuses a longer one.
 */
static uint64_t bytes_of_range(uint64_t address, uint64_t length, unsigned access)
{
	if (!tools()->memlock_bytes.given || access & IBV_ACCESS_ON_DEMAND || length > MAX_MR_BYTES)
		return 0;
	return align_up(address % sys_page_bytes() + length, sys_page_bytes());
}

static const struct key_context *key_of(const struct ibv_mr *mr)
{
	return key_at(function_of(mr->context), mr->handle);
}

uint64_t memlock_bytes_of(const struct ibv_mr *mr)
{
	const struct key_context *key = key_of(mr);

	return key->kind == KEY_MR && key->space == load_relaxed(&membership->space)
		       ? bytes_of_range(key->host_address, key->length, 0)
		       : 0;
}

void memlock_refund(uint64_t bytes)
{
	if (bytes)
		atomic_fetch_sub(&locked_bytes, bytes);
}

static int charge(uint64_t bytes)
{
	uint64_t before = bytes ? atomic_fetch_add(&locked_bytes, bytes) : 0;
	uint64_t limit = tools()->memlock_bytes.value;

	if (before + bytes <= limit)
		return 0;
	memlock_refund(bytes);
	return verb_status(
		refuse(ENOMEM, "cannot lock %s for an MR: %s are locked already, and fault.memlock allows %s",
		       SIZE(bytes), SIZE(before), SIZE(limit)));
}

struct ibv_mr *memlock_reg_mr(struct ibv_pd *pd, void *address, size_t length, uint64_t iova, unsigned access)
{
	uint64_t bytes = bytes_of_range((uintptr_t)address, length, access);

	if (charge(bytes))
		return NULL;

	struct ibv_mr *mr = provider_reg_mr(pd, address, length, iova, access);

	if (!mr)
		memlock_refund(bytes);
	return mr;
}

int memlock_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *address, size_t length,
		     int access)
{
	const struct key_context *key = key_of(mr);
	bool moves = flags & IBV_REREG_MR_CHANGE_TRANSLATION;
	uint64_t before = memlock_bytes_of(mr);
	uint64_t wanted =
		bytes_of_range(moves ? (uintptr_t)address : key->host_address, moves ? length : key->length,
			       flags & IBV_REREG_MR_CHANGE_ACCESS ? (unsigned)access : key->access);
	uint64_t growth = wanted - MIN(before, wanted);

	if (charge(growth))
		return IBV_REREG_MR_ERR_CMD;

	int result = provider_rereg_mr(mr, flags, pd, address, length, access);

	memlock_refund(before + growth - memlock_bytes_of(mr));
	return result;
}
