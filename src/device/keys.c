#include "device/keys.h"

#include "device/mtr.h"
#include "device/revoke.h"

static bool is_window(const struct key_context *key)
{
	return key->kind == KEY_MW_TYPE_1 || key->kind == KEY_MW_TYPE_2;
}

bool region_load(struct agent *agent, struct region *region, enum side side, uint32_t key)
{
	struct function *function = agent->visits[side].function;
	uint32_t index = key_index(control_of(function), key);
	const struct key_context *context = key_at(function, index);

	if (!load_acquire(&context->valid))
		return false;

	bool window = is_window(context);
	uint32_t roles =
		(key == context->rkey ? AS_RKEY : 0) | (key == context->lkey && !window ? AS_LKEY : 0);
	uint32_t mr = window ? context->mr : index;

	if (!roles || !load_acquire(&key_at(function, mr)->valid) ||
	    key_at(function, mr)->lkey != context->lkey)
		return false;
	*region = (struct region){
		.epoch = agent->visits[side].epoch,
		.key = key,
		.pd = context->pd,
		.iova = context->iova,
		.length = context->length,
		.rights = (context->access & ~(uint32_t)(AS_LKEY | AS_RKEY)) | roles,
		.qpn = context->kind == KEY_MW_TYPE_2 ? context->qpn : 0,
		.claim_bits = key_claim_bit(index) | key_claim_bit(mr),
		.mr_offset = window ? context->mr_offset : 0,
		.mr = mr,
		.is_window = window,
	};
	return true;
}

static void locate_in_aperture(struct function *function, uint32_t rights, uint64_t address,
			       struct extent *run)
{
	enum { WRITES = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC };
	uint32_t index = (address >> APERTURE_INDEX_SHIFT) % MAX_APERTURES;
	uint64_t offset = low_bits(address, APERTURE_INDEX_SHIFT) - APERTURE_BIAS;
	uint64_t length = 0;
	bool writable = false;
	char *mapping = function_aperture(function, index, &length, &writable);

	/* Otherwise the bytes are still where the program has them. */
	if (mapping && offset < length && (writable || !(rights & WRITES))) {
		run->bytes = mapping + offset;
		run->length = MIN(run->length, length - offset);
		run->kind = EXTENT_SHARED;
	}
}

void region_translate(struct agent *agent, struct region *region, enum side side, uint64_t offset,
		      uint64_t length)
{
	/* Enough to serve the requests that follow, and few enough entries to read at once. */
	enum { LOOKAHEAD_PAGES = 32 };
	struct function *function = agent->visits[side].function;
	const struct key_context *mr = key_at(function, region->mr);
	struct mtr_region pbl = mr->pbl;
	/* From the start of its page, so that a program that walks backwards hits too. */
	uint64_t back = MIN(low_bits(mr->page_offset + region->mr_offset + offset, pbl.page_shift), offset);
	uint64_t in_mr = region->mr_offset + offset - back;
	uint64_t left = region->length - (offset - back);
	struct extent *run = &region->run;

	region->run_iova = region->iova + offset - back;
	*run = (struct extent){.address = mr->host_address + in_mr, .length = left, .space = mr->space};
	if (mr->kind == KEY_MR_NULL) {
		run->kind = EXTENT_NULL;
		return;
	}
	run->length = MIN(left, back + length + shift_up(LOOKAHEAD_PAGES, pbl.page_shift));

	uint64_t address = mtr_run(function, &pbl, mr->page_offset + in_mr, &run->length);

	run->length = MIN(run->length, left);
	run->kind = mr->kind == KEY_MR_ON_DEMAND ? EXTENT_ON_DEMAND : EXTENT_PRIVATE;
	switch (address >> ADDRESS_KIND_SHIFT) {
	case ADDRESS_FUNCTION:
		run->bytes = function_bytes(function, address, run->length);
		run->kind = EXTENT_SHARED;
		run->space = 0;
		break;
	case ADDRESS_APERTURE:
		locate_in_aperture(function, region->rights, address, run);
		break;
	default:
		run->address = low_bits(address, ADDRESS_KIND_SHIFT);
	}
	if (!run->bytes && run->space == agent->space)
		run->bytes = as_pointer(run->address);
	if (run->length <= back) /* only in scribbled tables: reach nothing */
		*run = (struct extent){.length = left};
}
