/* What the files of memory verbs share. An MR's handle is its index in the function's table of keys. */
#pragma once

#include "provider/context.h"

/* The object of an MR that has just been registered. NULL, with errno set, once that has been undone. */
struct ibv_mr *mr_adopt(struct ibv_pd *pd, uint32_t index, void *address);

/* Parts of install_memory_verbs(). */
void install_window_verbs(struct verbs_context *verbs);
void install_dm_verbs(struct verbs_context *verbs);
