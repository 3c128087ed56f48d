/* Finding the file behind a shared mapping, so that peers can map it too. */
#pragma once

#include "driver/mappings.h"

/* A new descriptor, writable if the mapping is; or -1 if the file is out of reach. Silent. */
int mapped_file_open(const struct mapping *mapping);
