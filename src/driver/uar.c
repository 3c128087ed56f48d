/* Resolves mmap keys. The function is mapped already, so a key leads to a part of that mapping. */
#include "driver/uar.h"

#include "base/explain.h"
#include "base/units.h"

#include <errno.h>

struct range {
	uint64_t address;
	uint64_t length; /* 0 if there is none */
};

static const struct range regular_ranges[] = {
	[UAR_CONTROL_PAGE] = {offsetof(struct function_tables, control), sizeof(struct control_page)},
	[UAR_DOORBELL_RECORDS] = {offsetof(struct function_tables, records), sizeof(struct doorbell_records)},
};

static struct range range_of(struct function *function, unsigned command, uint64_t index)
{
	if (command == UAR_REGULAR && index < ARRAY_SIZE(regular_ranges))
		return regular_ranges[index];
	if (command == UAR_DEVICE_MEMORY && index < MAX_DMS) {
		const struct dm_context *dm = dm_at(function, index);

		if (load_acquire(&dm->slot.live))
			return (struct range){dm->address, dm->length};
	}
	return (struct range){0};
}

int uar_map(struct function *function, uint64_t key, uint64_t length, void **mapping)
{
	struct range range = range_of(function, uar_key_command(key), uar_key_index(key));

	if (!range.length)
		return refuse(EINVAL, "mmap key 0x%lx (command %u, index %lu) names nothing", key,
			      uar_key_command(key), uar_key_index(key));
	if (length > range.length)
		return refuse(EINVAL, "mmap key 0x%lx names %s, not %s", key, SIZE(range.length),
			      SIZE(length));
	*mapping = function_bytes(function, range.address, range.length);
	return *mapping ? 0 : refuse(ENOMEM, "cannot map the %s of mmap key 0x%lx", SIZE(range.length), key);
}
