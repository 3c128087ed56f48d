/* Memory that is not yet touched gets huge pages for free. The rest has to be copied into them, so that is
 * rationed: for one MR, and for the whole process. */
#include "driver/huge_pages.h"

#include "base/order.h"
#include "base/settings.h"
#include "base/sys.h"

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

enum {
	MR_BUDGET_NS = 40 * NS_PER_MS,
	PROCESS_BURST_NS = 200 * NS_PER_MS,
	PROCESS_SHARE = 10, /* after the burst, one part in this many of the time that passes */
};

/* When the process will have paid off the time that it has spent. */
static _Atomic uint64_t paid_off_at_ns;

/* What one page of page-table entries covers. */
static uint64_t huge_page_bytes(void)
{
	return sys_page_bytes() * (sys_page_bytes() / sizeof(uint64_t));
}

static bool process_has_budget(uint64_t now)
{
	return load_relaxed(&paid_off_at_ns) < now + (uint64_t)PROCESS_BURST_NS * PROCESS_SHARE;
}

static void charge_process(uint64_t now, uint64_t spent_ns)
{
	store_relaxed(&paid_off_at_ns, MAX(load_relaxed(&paid_off_at_ns), now) + spent_ns * PROCESS_SHARE);
}

/* Stops where one more step, as slow as the slowest so far, would pass the budget. */
static void collapse(uint64_t start, uint64_t end, uint64_t *spent_ns)
{
	uint64_t slowest_ns = 0;
	uint64_t now = now_ns();

	for (; start < end && *spent_ns + slowest_ns < MR_BUDGET_NS && process_has_budget(now);
	     start += huge_page_bytes()) {
		sys_madvise(as_pointer(start), huge_page_bytes(), MADV_COLLAPSE);

		uint64_t step_ns = now_ns() - now;

		charge_process(now, step_ns);
		now += step_ns;
		*spent_ns += step_ns;
		slowest_ns = MAX(slowest_ns, step_ns);
	}
}

void huge_pages_request(const struct mapping *mapping, uint64_t start, uint64_t end, uint64_t *spent_ns)
{
	uint64_t first = align_up(start, huge_page_bytes());
	uint64_t last = align_down(end, huge_page_bytes());
	uint64_t mapping_bytes = mapping->end - mapping->start;

	if (first >= last || mapping->inode || !mapping->writable || !settings()->mr_hugepages)
		return;
	/* Advice on a part would split the mapping, and mremap() refuses what is split. */
	if (end - start > mapping_bytes / 2)
		sys_madvise(as_pointer(mapping->start), mapping_bytes, MADV_HUGEPAGE);
	collapse(first, last, spent_ns);
}
