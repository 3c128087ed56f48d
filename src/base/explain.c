/*
 * The "verbena:" lines on stderr. They are written from inside other people's programs: by any thread,
 * under any lock, and after fork(). So this file takes no lock, allocates nothing and leaves stdio alone.
 */
#include "base/explain.h"

#include "base/settings.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
	TEXT_BYTES = 1024, /* under PIPE_BUF, so lines from different processes never mix */
	KIND_SLOTS = 256,
	/* In each period a kind may print 40 different lines, or about 10 equal ones. */
	PERIOD_SECONDS = 60,
	BUDGET = 40,
	REPEAT_COST = 4,
};

struct tally {
	_Atomic uintptr_t key;
	_Atomic time_t period_end;
	_Atomic uint32_t spent;
	_Atomic uint32_t last_hash;
};

static struct tally tallies[KIND_SLOTS];

/* A closed stderr must not kill the program, and the caller's thread must not be cancelled here. */
static void write_harmlessly(const char *line, size_t length)
{
	sigset_t sigpipe, saved, pending;
	ssize_t written;
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	sigemptyset(&sigpipe);
	sigaddset(&sigpipe, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &sigpipe, &saved);
	sigpending(&pending);
	written = TEMP_FAILURE_RETRY(write(STDERR_FILENO, line, length));
	if (written < 0 && errno == EPIPE && !sigismember(&pending, SIGPIPE))
		sigtimedwait(&sigpipe, NULL, &(struct timespec){0});
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	pthread_setcancelstate(cancel_state, NULL);
}

/* Replaces the C0 controls, DEL, and the C1 controls as UTF-8 spells them. */
static void neutralise(unsigned char *text)
{
	for (; *text; text++) {
		if (text[0] == 0xc2 && text[1] >= 0x80 && text[1] < 0xa0)
			text[0] = text[1] = '?';
		else if (*text < ' ' || *text == 0x7f)
			*text = '?';
	}
}

static void print_line(const char *text, const char *note)
{
	char line[2 * TEXT_BYTES];
	int length = snprintf(line, sizeof(line), "verbena: %.*s%s", TEXT_BYTES, text, note);

	neutralise((unsigned char *)line);
	line[length] = '\n';
	write_harmlessly(line, (size_t)length + 1);
}

/* Once the table is full, further kinds share a slot with an earlier one. */
static struct tally *tally_of(uintptr_t kind)
{
	uintptr_t key = ~kind; /* 0 marks a free slot, and is a likely kind */
	struct tally *tally = NULL;

	for (size_t probe = 0; probe < KIND_SLOTS; probe++) {
		uintptr_t found = 0;

		tally = &tallies[(kind + probe) % KIND_SLOTS];
		if (atomic_compare_exchange_strong(&tally->key, &found, key) || found == key)
			break;
	}
	return tally;
}

/* The tally to charge for a line of this kind, or NULL if the line is not to be printed. */
static struct tally *admit(uintptr_t kind)
{
	struct timespec now;

	if (settings()->quiet)
		return NULL;

	struct tally *tally = tally_of(kind);
	time_t end = tally->period_end;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	if (now.tv_sec >= end &&
	    atomic_compare_exchange_strong(&tally->period_end, &end, now.tv_sec + PERIOD_SECONDS) && end)
		tally->spent = 0;
	return tally->spent < BUDGET ? tally : NULL;
}

static void charge_and_print(struct tally *tally, const char *text)
{
	uint32_t hash = 1;

	for (const char *c = text; *c; c++)
		hash = hash * 31 + (unsigned char)*c;

	uint32_t cost = atomic_exchange(&tally->last_hash, hash) == hash ? REPEAT_COST : 1;
	uint32_t spent = atomic_fetch_add(&tally->spent, cost);

	if (spent < BUDGET)
		print_line(text, spent + cost < BUDGET ? "" : " (further lines of this kind are suppressed)");
}

void explain_text(uintptr_t kind, const char *text)
{
	int saved_errno = errno;
	struct tally *tally = admit(kind);

	if (tally)
		charge_and_print(tally, text);
	errno = saved_errno;
}

void explain(const char *format, ...)
{
	int saved_errno = errno;
	struct tally *tally = admit((uintptr_t)format);

	if (tally) {
		char text[TEXT_BYTES];
		va_list values;

		errno = saved_errno; /* for %m */
		va_start(values, format);
		vsnprintf(text, sizeof(text), format, values);
		va_end(values);
		charge_and_print(tally, text);
	}
	errno = saved_errno;
}

void complain(const char *format, ...)
{
	int saved_errno = errno;
	char text[TEXT_BYTES];
	va_list values;

	va_start(values, format);
	vsnprintf(text, sizeof(text), format, values);
	va_end(values);
	print_line(text, "");
	errno = saved_errno;
}
