/* What the daemon asks of the engine: the work that is left when no program does it. */
#pragma once

#include "fabric/view.h"

#define NEVER UINT64_MAX

/* Runs the function's handed-over QPs whose time has come. Gives the time at which to call again, or NEVER.
 * Whoever hands a QP over sets the function's bit in functions_with_work, fences, and sends CALL_WAKE if
 * daemon_wakes_at_ns is later than the QP's deadline. */
uint64_t device_serve(struct function *function);

/* After a space has gone: frees its agents' slots. True if one of them died inside the engine. */
bool device_forget_space(uint32_t space);

/* After an agent has died inside the engine: finishes what it left in this function, and signals again. */
void device_recover(struct function *function);
