/* Reaching the function that a wrapper stands in front of: libc's, or that of a later preload. */
#pragma once

#include "base/bits.h"
#include "base/order.h"

#include <dlfcn.h>

/* Defines next_NAME(), which gives that function. dlsym() is not safe in a signal handler, so the lookup is
 * made at load; only another library's constructor can call a wrapper sooner. */
#define DEFINE_NEXT(name) \
	static __typeof__(name) *next_##name(void) \
	{ \
		static __typeof__(name) *_Atomic found; \
		if (unlikely(!load_relaxed(&found))) \
			store_relaxed(&found, (__typeof__(name) *)dlsym(RTLD_NEXT, #name)); \
		return load_relaxed(&found); \
	} \
	__attribute__((constructor)) static void find_##name(void) \
	{ \
		next_##name(); \
	}
