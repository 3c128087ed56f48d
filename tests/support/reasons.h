/*
 * What the processes of a test write to stderr. Every "verbena:" line must be accounted for by one of
 * these calls before the test ends, so that each test also shows that correct use prints nothing.
 */
#pragma once

#include <errno.h>

#include "runner.h"

/* Some line so far holds all these words, in any case. Accounts for all lines so far. */
#define expect_reason(...) STEP(reasons_expect_words((const char *const[]){__VA_ARGS__, NULL}))

/* A verb fails with `error` and prints a new line. It may return the error, or -1 and set errno. */
#define expect_refused(call, error) STEP(reasons_expect_refusal(call, error, #call))
/* The same for a verb that returns NULL. */
#define expect_not_created(call, error) STEP(reasons_expect_refusal((call) ? 0 : -1, error, #call))

void expect_new_reason(void);
void expect_silence(void);
/* Accounts for the lines so far and returns their number: for loops that pass the limit on repeats. */
unsigned int forget_reasons(void);

void reasons_expect_words(const char *const *words);
void reasons_expect_refusal(int result, int error, const char *call);

/* For the runner: an empty log, a process that writes to it, and its text for the report. */
void reasons_reset(void);
void reasons_capture(void);
void reasons_print(void);
