#include "tools/start.h"

#include "tools/call.h"
#include "tools/chaos.h"
#include "tools/data_path.h"
#include "tools/findings.h"
#include "tools/flights.h"
#include "tools/slots.h"

#include <stdlib.h>

static bool any_tool_is_on(void)
{
	const struct tool_settings *chosen = tools();

	return chosen->check || chosen->trace || chosen->chaos_seed.given || chosen->memlock_bytes.given ||
	       chosen->call_fault.nth || chosen->request_fault.nth;
}

static void in_forked_child(void)
{
	checks_unlock();
	flights_drop_all();
	chaos_forget();
}

static void start(void)
{
	pthread_atfork(checks_lock, checks_unlock, in_forked_child);
	observer = &tools_observer;
}

struct ibv_context *watch_context(struct ibv_context *context)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (context && any_tool_is_on()) {
		pthread_once(&once, start);
		slots_wrap(&to_context(context)->verbs);
		data_path_wrap_context(&context->ops);
	}
	return context;
}

/* A program that is failing is not expected to clean up. */
static void at_last(int status, void *unused)
{
	(void)unused;
	if (status)
		return;
	if (!caller.site) { /* or else a signal handler exits, and the verb under it may hold any lock */
		flights_inspect_all();
		objects_report_leaks();
		chaos_drain_all(NULL);
	}
	findings_decide_exit();
}

/* Other libraries free their objects in destructors that run after this one. A handler that is registered
 * now runs after all of those. */
__attribute__((destructor)) static void at_exit(void)
{
	if (observer)
		on_exit(at_last, NULL);
}
