/* The reports of --check, and the lock of all that the checks keep. Under that lock no verb is called and
 * no other lock is taken, so it can be had under any of the provider's. */
#pragma once

#include "base/explain.h"
#include "base/tool_settings.h"
#include "tools/site.h"

void checks_lock(void);
void checks_unlock(void);

/* Whether a finding is to be reported: once for each kind and origin, which is usually a call site. */
bool finding_is_new(enum finding finding, const void *origin);
void finding_report(enum finding finding, const char *format, ...) PRINTF_LIKE(2);

/* Needs the lock. The text's arguments are evaluated only for a new finding. */
#define REPORT(finding, origin, ...) \
	(finding_is_new(finding, origin) ? finding_report(finding, __VA_ARGS__) : (void)0)

/* For the very end of a process that exits with status 0: changes that if no one else will. */
void findings_decide_exit(void);
