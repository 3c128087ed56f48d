/* Compare-and-swap and fetch-and-add, atomic across every QP, process and link of the device. */
#pragma once

#include "device/request.h"

/* On the 8 checked and aligned bytes of `memory`. Sets request->original. */
enum verdict atomic_execute(struct agent *agent, const struct buffer *memory, struct request *request);
