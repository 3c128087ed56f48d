/* Protection domains. These calls take the driver lock themselves, and explain. */
#pragma once

#include "fabric/view.h"

int pd_create(struct function *function, uint32_t *index);

/* EBUSY while it has users. */
int pd_destroy(struct function *function, uint32_t index);

/* EINVAL unless the PD exists. */
int pd_check(struct function *function, uint32_t index);
