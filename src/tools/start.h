/* Turning the tools on. */
#pragma once

#include <infiniband/verbs.h>

/* Passes on a context that the provider has just opened, or NULL. If any tool is on, it wraps its slots. */
struct ibv_context *watch_context(struct ibv_context *context);
