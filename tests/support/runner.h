/*
 * Declares and runs tests. Each test, and each row of a table, runs in a process of its own: it needs no
 * clean-up, may crash or hang alone, and meets no limit on repeated reasons. It fails if it leaves a
 * "verbena:" line unaccounted for (reasons.h). The program's argument, such as 'rnr*', selects tests.
 */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED true
#elif defined(__has_feature)
#define SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define SANITIZED false
#endif

void test_register(const char *name, void (*run)(size_t index), size_t rows);

#define TEST(name) \
	static void name(void); \
	static void name##_run(size_t index) \
	{ \
		(void)index; \
		name(); \
	} \
	__attribute__((constructor)) static void name##_register(void) \
	{ \
		test_register(#name, name##_run, 0); \
	} \
	static void name(void)

/* One test for each element of the array `rows`; the body sees a pointer to it as `row`. */
#define TEST_ROWS(name, rows) \
	static void name(__typeof__(&(rows)[0]) row); \
	static void name##_run(size_t index) \
	{ \
		name(&(rows)[index]); \
	} \
	__attribute__((constructor)) static void name##_register(void) \
	{ \
		test_register(#name, name##_run, COUNT(rows)); \
	} \
	static void name(__typeof__(&(rows)[0]) row)

/* `make stress` sets TEST_STRESS, which selects the larger size. */
uint32_t sized(uint32_t quick, uint32_t stress);
/* Whether the tests run with --wire. */
bool on_wire(void);
/* TEST_SEED, or 1. */
uint64_t test_seed(void);
/* Prints a measured figure beside the test's result, under `make stress`. */
void test_figure(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Records the line that the test has reached, for the report of a failure, crash or hang below it. */
void test_step(const char *file, int line);
#define STEP(expression) (test_step(__FILE__, __LINE__), (expression))

/* Like cmocka's assertions, these work in any process or thread of a test. */
_Noreturn void test_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Ends the test as skipped. Only for its first process. */
_Noreturn void test_skip(const char *why);
void *test_must(void *pointer, const char *call) __attribute__((returns_nonnull));
void test_ok(int result, const char *call);

/* The pointer that `call` returns, which must not be NULL. */
#define must(call) ((__typeof__(call))STEP(test_must(call, #call)))
#define assert_ok(call) STEP(test_ok(call, #call))

/* Formatted text that lives as long as the test. */
const char *text(const char *format, ...) __attribute__((format(printf, 1, 2)));
