/* libfabric's rxm provider has two habits that call for allowances. */
#pragma once

#include <stdbool.h>

bool process_uses_libfabric(void);
