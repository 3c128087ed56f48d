/* The arithmetic of MTRs: how many pages and table entries a buffer takes, and which page sizes it gets.
 * Nothing here touches a function. */
#pragma once

#include "abi/contexts.h"

/* The pages that `length` bytes touch, when they start at `address`. */
uint64_t pages_spanned(uint64_t address, uint64_t length, unsigned page_shift);

/* The entries of a region at one level of its tables: 0 is the root, and hops - 1 has the pages. */
uint64_t mtr_level_entries(const struct mtr_region *region, unsigned level);

/* The entries that regions take in the root that they share. */
uint64_t mtr_root_entries(struct mtr_region *const regions[], unsigned count);

/* What a region's entries take, at all levels. */
uint64_t mtr_table_bytes(const struct mtr_region *region);

/* Gives the regions the first base-address page size in the mask, from `ba_shift` up, whose one root page
 * holds them all. False if there is none; they then have the last size tried. */
bool mtr_adapt_ba_page(struct mtr_region *const regions[], unsigned count, unsigned ba_shift,
		       uint64_t page_sizes);

/* The page of an MR: the smallest of 4K, 64K, 1M and 16M that holds its length, or the next smaller of them
 * that is in the mask. Never less than `base_shift`. */
unsigned large_page_shift(uint64_t length, uint64_t page_sizes, unsigned base_shift);
