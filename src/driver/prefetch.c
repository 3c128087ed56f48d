/* Advice for on-demand MRs. The device keeps no page tables of its own for them, so to prefetch is to fault
 * the pages into the process. */
#include "base/explain.h"
#include "base/sys.h"
#include "base/units.h"
#include "driver/mr.h"

#include <errno.h>

static int check_key(const struct key_context *key, uint32_t pd, bool write, const struct ibv_sge *range)
{
	if (!key || key->lkey != range->lkey)
		return refuse(ENOENT, "cannot prefetch: no MR has lkey 0x%x", range->lkey);
	if (key->pd != pd)
		return refuse(EPERM, "cannot prefetch in PD %u: lkey 0x%x is in PD %u", pd, key->lkey,
			      key->pd);
	if (key->kind != KEY_MR_ON_DEMAND)
		return refuse(EINVAL, "cannot prefetch: lkey 0x%x lacks IBV_ACCESS_ON_DEMAND", key->lkey);
	if (write && !(key->access & IBV_ACCESS_LOCAL_WRITE))
		return refuse(EPERM, "cannot prefetch for writing: lkey 0x%x lacks IBV_ACCESS_LOCAL_WRITE",
			      key->lkey);
	if (!range_within(range->addr, range->length, key->iova, key->length))
		return refuse(EFAULT, "cannot prefetch %s at 0x%lx: lkey 0x%x covers %s at 0x%lx",
			      SIZE(range->length), range->addr, key->lkey, SIZE(key->length), key->iova);
	return 0;
}

/* False if the range is not mapped for that use. A kernel that does not know the advice refuses it even for
 * no bytes, and leaves the pages to the first request. */
static bool populate(uint64_t address, uint64_t length, int advice)
{
	uint64_t start = align_down(address, sys_page_bytes());

	return !sys_madvise(as_pointer(start), address + length - start, advice) ||
	       sys_madvise(NULL, 0, advice);
}

int mr_prefetch(struct function *function, uint32_t pd, enum ibv_advise_mr_advice advice, bool wait,
		const struct ibv_sge *range)
{
	const struct key_context *key = mr_find(function, key_index(control_of(function), range->lkey));
	bool write = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
	int error = check_key(key, pd, write, range);

	if (error || !range->length || advice == IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT ||
	    key->space != load_relaxed(&membership->space))
		return error;
	if (populate(key->host_address + (range->addr - key->iova), range->length,
		     write ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) ||
	    !wait)
		return 0;
	return refuse(EFAULT, "cannot prefetch %s at 0x%lx: not all of it is mapped for %s",
		      SIZE(range->length), range->addr, write ? "writing" : "reading");
}
