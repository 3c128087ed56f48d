/* The main function of every verbs test: gives cmocka one case for each row, and forks for each case. */
#include "runner.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process.h"
#include "reasons.h"

enum { EXIT_SKIPPED = 77, MAX_CASES = 2048, HANG_SECONDS = 120, STRESS_HANG_SECONDS = 1200 };

struct test_case {
	void (*run)(size_t index);
	size_t index;
	char name[128];
};

struct step {
	_Atomic(const char *) file;
	atomic_int line;
};

static struct test_case cases[MAX_CASES];
static struct CMUnitTest units[MAX_CASES];
static size_t case_count;
static struct step *last_step; /* shared with every process of the running test */

/* cmocka catches these and jumps to the next test, which a forked process must not do. */
static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
static struct sigaction crash_actions[COUNT(crash_signals)];

uint32_t sized(uint32_t quick, uint32_t stress)
{
	return getenv("TEST_STRESS") ? stress : quick;
}

bool on_wire(void)
{
	const char *setting = getenv("VERBENA_WIRE");

	return setting && !strcmp(setting, "on");
}

uint64_t test_seed(void)
{
	const char *seed = getenv("TEST_SEED");

	return seed ? strtoull(seed, NULL, 0) : 1;
}

void test_figure(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	if (sized(false, true)) {
		vdprintf(STDOUT_FILENO, format, args);
		dprintf(STDOUT_FILENO, "\n");
	}
	va_end(args);
}

void test_step(const char *file, int line)
{
	if (!last_step)
		return;
	atomic_store_explicit(&last_step->file, file, memory_order_relaxed);
	atomic_store_explicit(&last_step->line, line, memory_order_relaxed);
}

void test_fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vdprintf(STDERR_FILENO, format, args);
	va_end(args);
	dprintf(STDERR_FILENO, "\n");
	abort();
}

void test_skip(const char *why)
{
	dprintf(STDOUT_FILENO, "cannot run: %s\n", why);
	_exit(EXIT_SKIPPED);
}

void *test_must(void *pointer, const char *call)
{
	if (!pointer)
		test_fail("%s returned NULL: %s", call, strerror(errno));
	return pointer;
}

void test_ok(int result, const char *call)
{
	if (result)
		test_fail("%s returned %d: %s", call, result, strerror(result > 0 ? result : errno));
}

const char *text(const char *format, ...)
{
	va_list args;
	char *result;
	int length;

	va_start(args, format);
	length = vasprintf(&result, format, args);
	va_end(args);
	if (length < 0)
		test_fail("no memory for text");
	return result;
}

static void run_in_child(void *argument)
{
	const struct test_case *test = argument;

	for (size_t i = 0; i < COUNT(crash_signals); i++)
		sigaction(crash_signals[i], &crash_actions[i], NULL);
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	alarm(sized(HANG_SECONDS, STRESS_HANG_SECONDS));
	reasons_capture();
	test->run(test->index);
	expect_silence();
}

static const char *ending(int status)
{
	if (!WIFSIGNALED(status))
		return "exited";
	if (WTERMSIG(status) == SIGABRT)
		return "failed";
	return WTERMSIG(status) == SIGALRM ? "hung" : strsignal(WTERMSIG(status));
}

static void run_case(void **state)
{
	int status;

	test_step("the start", 0);
	reasons_reset();
	status = process_wait(process_start(run_in_child, *state));
	if (status == 0)
		return;
	if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED)
		skip();
	reasons_print();
	fail_msg("%s; last step at %s:%d", ending(status), last_step->file, last_step->line);
}

void test_register(const char *name, void (*run)(size_t index), size_t rows)
{
	for (size_t index = 0; index < (rows ? rows : 1); index++) {
		struct test_case *test;

		if (case_count == MAX_CASES)
			test_fail("more than %d tests in one program", MAX_CASES);
		test = &cases[case_count];
		*test = (struct test_case){.run = run, .index = index};
		(void)snprintf(test->name, sizeof(test->name), rows ? "%s/%zu" : "%s", name, index);
		units[case_count++] =
			(struct CMUnitTest){.name = test->name, .test_func = run_case, .initial_state = test};
	}
}

int main(int argc, char **argv)
{
	for (size_t i = 0; i < COUNT(crash_signals); i++)
		sigaction(crash_signals[i], NULL, &crash_actions[i]);
	last_step = shared_memory(sizeof(*last_step));
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return _cmocka_run_group_tests(program_invocation_short_name, units, case_count, NULL, NULL) != 0;
}
