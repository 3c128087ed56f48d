/* Building MTRs: the one description, of page sizes and hop numbers, behind every queue and MR. The caller
 * holds the driver lock. device/mtr.h walks what is built here. */
#pragma once

#include "base/settings.h"
#include "fabric/view.h"

/* Gives each ring zeroed pages and tables, in the shape that the settings have for `kind`. The rings, at
 * most QP_REGIONS, share one root. Each has its depth and stride set; a NULL one is empty and takes no
 * space. A failure leaves nothing behind, and explains. */
int mtr_create_rings(struct function *function, enum buffer_kind kind, struct ring *const rings[],
		     unsigned count);

/* Takes the same list. */
void mtr_destroy_rings(struct function *function, struct ring *const rings[], unsigned count);

/* Gives a region the tables for the pages, page size and hops that it has; its pages are the caller's to
 * enter. A failure leaves nothing behind, and explains. */
int mtr_create_tables(struct function *function, enum buffer_kind kind, struct mtr_region *region);
void mtr_destroy_tables(struct function *function, struct mtr_region *region);

/* Enters `count` pages that follow each other from a device address. With no hops, they must be all. */
void mtr_set_pages(struct function *function, struct mtr_region *region, uint64_t first, uint64_t count,
		   uint64_t address);
