/* Running the engine for the QPs that programs have handed over. */
#pragma once

#include <stdint.h>

/* Does the work that is due, and gives the time until which the daemon may sleep: at most `wakes_at_ns`. */
uint64_t engine_turn(uint64_t wakes_at_ns);

/* After an agent has died inside the engine. */
void engine_recover(void);
