/* Reading and writing memory by system call: another process's, or pages of our own that may be missing. */
#pragma once

#include "device/agent.h"

enum { FOREIGN_STALE = 0, FOREIGN_FAULT = -1, FOREIGN_GONE = -2 };

/* One system call between `near`, which is in this process, and the start of `far`. Gives the number of
 * bytes moved, which may be short, or one of the above; a fault may be at either end, and leaves errno set.
 * The last byte that a write moves lands last. `near` has room for one more entry, and is used up. */
long foreign_move(struct agent *agent, const struct extent *far, struct iovec *near, unsigned count,
		  bool writes);
