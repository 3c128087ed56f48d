/* Under --check a finding in any of the command's processes decides the exit status, so `verbena run`
 * stays as the command's parent. */
#pragma once

#include <stdbool.h>

/* Returns true in a child, which is to become the command; or false, with a complaint. The parent passes
 * signals on, and then ends as the child did, but with EXIT_FINDINGS in place of 0 after a finding. */
bool supervise(void);
