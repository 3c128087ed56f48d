/* Apertures: the program's shared mappings, published so that peers reach them with no system call. The MRs
 * in one mapping share one. These calls take the driver lock themselves. */
#pragma once

#include "driver/mappings.h"
#include "fabric/view.h"

#define NO_APERTURE UINT32_MAX

/* Holds an aperture over [start, end) of a mapping, or gives NO_APERTURE if peers cannot map it. EFAULT for
 * a range past the end of the file. Explains. */
int aperture_hold(struct function *function, const struct mapping *mapping, uint64_t start, uint64_t end,
		  uint32_t *index);

/* The MR that held it has been revoked, or was never valid. */
void aperture_release(struct function *function, uint32_t index);
