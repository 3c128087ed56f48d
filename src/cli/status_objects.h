/* The objects of one function, for `verbena status`. */
#pragma once

#include "cli/outline.h"
#include "fabric/view.h"

/* Adds a list for each kind of object to the open object of the outline. */
void outline_objects(struct outline *outline, struct function *function);
