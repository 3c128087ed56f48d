/* Running the engine for the QPs that programs have handed over. */
#pragma once

#include <stdint.h>

/* Does the work that is due, and gives the time until which the daemon may sleep. While programs poll for
 * packets they also keep their own timers, so `next_turn_ns`, unless it is NEVER, is soon enough for all
 * work. */
uint64_t engine_turn(uint64_t next_turn_ns);

/* After an agent has died inside the engine. */
void engine_recover(void);
