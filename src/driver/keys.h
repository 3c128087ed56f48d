/* The keys of MRs and MWs. These calls take the driver lock themselves, and explain. */
#pragma once

#include "fabric/view.h"

/* Gives a context that is live but not valid, with new keys, its kind and its PD, and zeros elsewhere. */
int key_alloc(struct function *function, enum key_kind kind, uint32_t pd, uint32_t *index);

/* After its revocation. The keys stay in the context, so that a request with one can be explained. */
void key_free(struct function *function, uint32_t index);

static inline bool key_kind_is_window(enum key_kind kind)
{
	return kind == KEY_MW_TYPE_1 || kind == KEY_MW_TYPE_2;
}
