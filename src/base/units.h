/* Numbers as people write them. */
#pragma once

#include <stdint.h>

struct size_text {
	char text[32];
};

/* "1 byte", "100 bytes", "64 KiB", "1 MiB". Exact: a unit is used only where it divides the size. */
struct size_text size_text(uint64_t bytes);

/* For a "%s" argument; lives until the end of the statement. */
#define SIZE(bytes) (size_text(bytes).text)
