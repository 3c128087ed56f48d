/* What the libFuzzer targets share. scripts/fuzz.sh builds and runs them. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size); // NOLINT(readability-identifier-naming)

#define insist(condition) ((condition) ? (void)0 : abort())
