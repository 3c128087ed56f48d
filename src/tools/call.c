#include "tools/call.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

_Thread_local struct caller caller;

static int imposed_error(const struct call_fault *fault)
{
	static _Atomic uint64_t calls;

	if (atomic_fetch_add(&calls, 1) + 1 != fault->nth)
		return 0;
	return refuse(fault->error, "call %" PRIu64 " of %s was made to fail with %s by fault.call",
		      fault->nth, verb_name(fault->verb), strerrorname_np(fault->error));
}

bool call_begin(struct verb_call *call, enum verb verb, const void *site)
{
	const struct tool_settings *chosen = tools();

	caller = (struct caller){verb, site};
	call->verb = verb;
	call->error = chosen->call_fault.nth && chosen->call_fault.verb == verb
			      ? imposed_error(&chosen->call_fault)
			      : 0;
	return call->traced = chosen->trace;
}

void call_describe(struct verb_call *call, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	vsnprintf(call->arguments, sizeof(call->arguments), format, values);
	va_end(values);
}

/* Most verbs return the error itself; the manual pages give these others -1. */
int call_failure(const struct verb_call *call)
{
	errno = call->error;
	switch (call->verb) {
	case VERB_close_device:
	case VERB_query_gid:
	case VERB_query_pkey:
	case VERB_rereg_mr:
	case VERB_get_cq_event:
	case VERB_get_async_event:
	case VERB_poll_cq:
		return -1;
	default:
		return call->error;
	}
}

void trace(const char *format, ...)
{
	char text[768];
	va_list values;

	va_start(values, format);
	vsnprintf(text, sizeof(text), format, values);
	va_end(values);
	complain("[%d] %s", gettid(), text);
}

static void trace_failure(const struct verb_call *call, const char *result, int error)
{
	const char *name = strerrorname_np(error);

	trace("%s(%s) = %s%s (%s)", verb_name(call->verb), call->arguments, result, name ? name : "?",
	      strerror(error));
}

int call_returned(const struct verb_call *call, int result)
{
	if (call->traced && result)
		trace_failure(call, result < 0 ? "-1 " : "", result < 0 ? errno : result);
	else if (call->traced)
		trace("%s(%s) = 0", verb_name(call->verb), call->arguments);
	return result;
}

void *call_created(const struct verb_call *call, enum object_kind kind, void *object)
{
	if (call->traced && !object)
		trace_failure(call, "NULL ", errno);
	else if (call->traced)
		trace("%s(%s) = %s", verb_name(call->verb), call->arguments, object_name(kind, object).text);
	if (object && tools()->check)
		object_add(kind, object, caller.site);
	return object;
}
