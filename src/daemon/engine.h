/* Running the engine for the QPs that programs have handed over. */
#pragma once

#include <stdint.h>

/* Does the work that is due, and gives the time until which the daemon may sleep. */
uint64_t engine_turn(void);

/* After an agent has died inside the engine. */
void engine_recover(void);
