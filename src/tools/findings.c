#include "tools/findings.h"

#include "base/alarm.h"
#include "tools/call.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum { MAX_REPORTS = 100 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int cancel_state; /* of the lock's holder */

static struct {
	enum finding finding;
	const void *origin;
} reported[MAX_REPORTS];
static unsigned report_count;
static pid_t unheard; /* this process, if it has a finding that no `verbena run` knows of */

void checks_lock(void)
{
	pthread_mutex_lock(&lock);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
}

void checks_unlock(void)
{
	pthread_setcancelstate(cancel_state, NULL);
	pthread_mutex_unlock(&lock);
}

bool finding_is_new(enum finding finding, const void *origin)
{
	if (tools()->skipped_findings & bit(finding) || report_count == MAX_REPORTS)
		return false;
	for (unsigned i = 0; i < report_count; i++)
		if (reported[i].finding == finding && reported[i].origin == origin)
			return false;
	reported[report_count].finding = finding;
	reported[report_count++].origin = origin;
	return true;
}

void finding_report(enum finding finding, const char *format, ...)
{
	char text[960];
	va_list values;

	va_start(values, format);
	vsnprintf(text, sizeof(text), format, values);
	va_end(values);
	complain("check: %s [%s]", text, finding_name(finding));
	if (report_count == MAX_REPORTS)
		complain("check: further findings of process %d are suppressed", getpid());
	if (!alarm_raise())
		unheard = getpid();
}

void findings_decide_exit(void)
{
	if (unheard != getpid())
		return;
	fflush(NULL);
	_exit(EXIT_FINDINGS);
}
