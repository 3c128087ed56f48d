/* Letting go of apertures that are gone: a mapping keeps its file's memory in use. See also
 * function_aperture(). */
#pragma once

#include "fabric/view.h"

/* Unmaps those of every view. */
void apertures_sweep(void);

/* Unmaps one, if it is gone. */
void aperture_sweep(struct function *function, uint32_t index);
