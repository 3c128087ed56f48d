/* Huge pages under large MRs: the kernel copies from and to them several times as fast. */
#pragma once

#include "driver/mappings.h"

/* Asks for them under [start, end) of a mapping, as a hint that may come to nothing. `*spent_ns` adds up
 * the time of one MR's calls, which is bounded. */
void huge_pages_request(const struct mapping *mapping, uint64_t start, uint64_t end, uint64_t *spent_ns);
