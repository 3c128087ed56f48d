/* An MR's page list: says page by page where its bytes are. These calls take the driver lock themselves. A
 * failure leaves nothing behind, and explains. */
#pragma once

#include "fabric/view.h"

struct pbl {
	struct mtr_region map;
	uint32_t page_offset; /* of the MR's first byte */
};

/* For a range of this process. EFAULT unless all of it is mapped, and is `writable` where that is asked. */
int pbl_create(struct function *function, uint64_t address, uint64_t length, bool writable, struct pbl *pbl);

/* For a range of the function itself. */
int pbl_create_in_function(struct function *function, uint64_t address, uint64_t length, struct pbl *pbl);

/* For a range of this process whose mappings may come and go. It has no table. */
struct pbl pbl_on_demand(uint64_t address, uint64_t length);

void pbl_destroy(struct function *function, struct mtr_region *map);

/* How many of an MR's bytes lie in apertures. Takes no lock. */
uint64_t pbl_aperture_bytes(struct function *function, const struct key_context *mr);
