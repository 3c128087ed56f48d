/* Wakes the programs that sleep on completion channels if the daemon is killed. An eventfd has no other end
 * whose closing would do that. */
#pragma once

struct last_signal;

/* Has the kernel add 1 to an eventfd when this process ends. NULL for any other descriptor, and where the
 * kernel will not. */
struct last_signal *last_signal_arm(int fd);

/* Takes NULL too. The eventfd gets its 1 now. */
void last_signal_release(struct last_signal *signal);
