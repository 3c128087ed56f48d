/* The "verbena:" lines on stderr. Inside the project, errors are positive errno values. */
#pragma once

#include <stdint.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Prints one line, unless quiet or unless this format has been repeated too often. Keeps errno. */
void explain(const char *format, ...) PRINTF_LIKE(1) __attribute__((cold));

/* The same for text made elsewhere. Lines of one `kind` count as repeats of each other. */
void explain_text(uintptr_t kind, const char *text) __attribute__((cold));

/* Explains, and evaluates to `error`: the only way in which a verb fails. */
#define refuse(error, ...) (explain(__VA_ARGS__), (error))

/* Passes on the error of a refusal made in another file, and tells the compiler that it is not 0. */
static inline int refused(int error)
{
	if (!error)
		__builtin_unreachable();
	return error;
}

/* Prints one line whatever the settings, and however often: for a command's own errors. Keeps errno. */
void complain(const char *format, ...) PRINTF_LIKE(1) __attribute__((cold));
