/* One call of a verb by the program: where it was made, whether fault.call fails it, and its line of the
 * trace. Every verb that the tools watch is one of the macros below, around the provider's work. */
#pragma once

#include "base/settings.h"
#include "tools/objects.h"

struct verb_call {
	enum verb verb;
	int error; /* that fault.call imposes */
	bool traced;
	char arguments[400];
};

/* The verb that this thread is in, and the address that it returns to; between verbs that is NULL. */
extern _Thread_local struct caller {
	enum verb verb;
	const void *site;
} caller;

static inline const struct tool_settings *tools(void)
{
	return &settings()->tools;
}

/* True if the call is traced, and so wants its arguments described. */
bool call_begin(struct verb_call *call, enum verb verb, const void *site);
void call_describe(struct verb_call *call, const char *format, ...) PRINTF_LIKE(2);

static inline void call_leave(const struct verb_call *call)
{
	(void)call;
	caller.site = NULL;
}

/* What the verb returns when it fails with call->error. */
int call_failure(const struct verb_call *call);

/* These end the call, and pass its result on. */
int call_returned(const struct verb_call *call, int result);
void *call_created(const struct verb_call *call, enum object_kind kind, void *object);

/* A line of the trace. Keeps errno. */
void trace(const char *format, ...) PRINTF_LIKE(1);

#define BEGIN(verb, ...) \
	struct verb_call call __attribute__((cleanup(call_leave))); \
	if (call_begin(&call, VERB_##verb, __builtin_return_address(0))) \
	call_describe(&call, __VA_ARGS__)

/* In these `work` is the verb itself, and the rest describes its arguments as for printf(). */
#define CALL(verb, work, ...) \
	({ \
		BEGIN(verb, __VA_ARGS__); \
		call_returned(&call, call.error ? call_failure(&call) : (work)); \
	})

#define CREATE(kind, verb, work, ...) \
	({ \
		BEGIN(verb, __VA_ARGS__); \
		call_created(&call, OBJECT_##kind, call.error ? verb_failed(call.error) : (work)); \
	})

/* The record goes first, because the object's address is free for reuse as soon as `work` is done. */
#define DESTROY(kind, verb, work, victim) \
	({ \
		struct object *record = object_take(victim); \
		int status = CALL(verb, work, "%s", NAME(kind, victim)); \
		object_settle(record, !status); \
		status; \
	})
