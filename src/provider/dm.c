/* The verbs of device memory, which the provider maps by its mmap key. */
#include "driver/dm.h"

#include "base/explain.h"
#include "driver/mr.h"
#include "driver/uar.h"
#include "provider/mr.h"

#include <stdlib.h>
#include <string.h>

/* Cards copy their memory in words, and programs are held to that here too. */
enum { DM_WORD_BYTES = 4 };

struct dm {
	struct ibv_dm verbs;
	char *bytes;
};

static struct dm *to_dm(struct ibv_dm *dm)
{
	return container_of(dm, struct dm, verbs);
}

static int check_copy(const struct ibv_dm *dm, uint64_t offset, size_t length)
{
	if (offset % DM_WORD_BYTES || length % DM_WORD_BYTES)
		return refuse(EINVAL,
			      "a copy in device memory needs multiples of %d, not offset %lu and length %zu",
			      DM_WORD_BYTES, offset, length);
	/* This verb's number for a range out of bounds is EFAULT. */
	return dm_check_range(function_of(dm->context), dm->handle, offset, length) ? EFAULT : 0;
}

static int copy_to_dm(struct ibv_dm *dm, uint64_t offset, const void *from, size_t length)
{
	int error = check_copy(dm, offset, length);

	if (!error && length)
		memcpy(to_dm(dm)->bytes + offset, from, length);
	return verb_status(error);
}

static int copy_from_dm(void *to, struct ibv_dm *dm, uint64_t offset, size_t length)
{
	int error = check_copy(dm, offset, length);

	if (!error && length)
		memcpy(to, to_dm(dm)->bytes + offset, length);
	return verb_status(error);
}

struct ibv_dm *ibv_import_dm(struct ibv_context *context, uint32_t dm_handle)
{
	struct function *function = function_of(context);
	void *bytes;
	int error = dm_check_range(function, dm_handle, 0, 0);

	if (!error)
		error = uar_map(function, uar_key(UAR_DEVICE_MEMORY, dm_handle),
				dm_at(function, dm_handle)->length, &bytes);
	if (error)
		return verb_failed(error);

	struct dm *dm = malloc(sizeof(*dm));

	if (!dm)
		return verb_failed(refuse(ENOMEM, "no memory for a device memory object"));
	dm->bytes = bytes;
	dm->verbs = (struct ibv_dm){
		.context = context,
		.memcpy_to_dm = copy_to_dm,
		.memcpy_from_dm = copy_from_dm,
		.comp_mask = IBV_DM_MASK_HANDLE,
		.handle = dm_handle,
	};
	return &dm->verbs;
}

void ibv_unimport_dm(struct ibv_dm *dm)
{
	free(to_dm(dm));
}

/* Programs address device memory from zero, which meets any alignment. */
static struct ibv_dm *alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr)
{
	uint32_t index;

	if (attr->comp_mask)
		return verb_failed(refuse(EINVAL, "cannot allocate device memory: comp_mask 0x%x is unknown",
					  attr->comp_mask));
	if (attr->log_align_req > log2_up(MAX_DM_BYTES))
		return verb_failed(refuse(EINVAL,
					  "cannot allocate device memory: log_align_req %u is over %u",
					  attr->log_align_req, log2_up(MAX_DM_BYTES)));

	int error = dm_alloc(function_of(context), attr->length, &index);

	if (error)
		return verb_failed(error);

	struct ibv_dm *dm = ibv_import_dm(context, index);

	if (dm)
		return dm;
	dm_free(function_of(context), index);
	return verb_failed(ENOMEM);
}

static int free_dm(struct ibv_dm *dm)
{
	int error = dm_free(function_of(dm->context), dm->handle);

	if (!error)
		ibv_unimport_dm(dm);
	return verb_status(error);
}

static struct ibv_mr *reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset, size_t length,
				unsigned access)
{
	struct mr_request request = {.pd = pd->handle, .access = access, .address = offset, .length = length};
	uint32_t index;

	if (function_of(dm->context) != function_of(pd->context))
		return verb_failed(refuse(EINVAL, "the device memory and the PD are of different contexts"));

	int error = mr_register_dm(function_of(pd->context), dm->handle, request, &index);

	return error ? verb_failed(error) : mr_adopt(pd, index, NULL);
}

void install_dm_verbs(struct verbs_context *verbs)
{
	verbs->alloc_dm = alloc_dm;
	verbs->free_dm = free_dm;
	verbs->reg_dm_mr = reg_dm_mr;
}
