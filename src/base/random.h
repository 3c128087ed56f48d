/* Numbers that a stranger cannot guess. */
#pragma once

#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

/* No cancellation point. */
static inline uint32_t random_u32(void)
{
	uint32_t value = 0;

	syscall(SYS_getrandom, &value, sizeof(value), 0);
	return value;
}
