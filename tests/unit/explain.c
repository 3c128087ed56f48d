/* The "verbena:" lines. Each case runs in a child, which starts with nothing printed and no settings read. */
#include "base/explain.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define NOTE " (further lines of this kind are suppressed)\n"

enum { THREADS = 4 };

static char output[1 << 16];

/* Fills `output` with the stderr of `scene`, which must not crash, and returns its number of lines. */
static int lines_of(void (*scene)(void))
{
	FILE *log = tmpfile();
	int status, lines = 0;

	assert_non_null(log);

	pid_t child = fork();

	if (!child) {
		dup2(fileno(log), STDERR_FILENO);
		clearenv();
		scene();
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	rewind(log);
	output[fread(output, 1, sizeof(output) - 1, log)] = '\0';
	fclose(log);
	for (const char *c = output; *c; c++)
		lines += *c == '\n';
	return lines;
}

static void refuse_once(void)
{
	errno = ENOENT;
	if (refuse(EINVAL, "QP %#x: %m", 0x41) != EINVAL || errno != ENOENT)
		_exit(1);
}

static void a_refusal_prints_one_line_and_keeps_errno(void **state)
{
	(void)state;
	lines_of(refuse_once);
	assert_string_equal(output, "verbena: QP 0x41: No such file or directory\n");
}

static void refuse_quietly(void)
{
	setenv("VERBENA_QUIET", "on", 1);
	refuse_once();
	explain_text(1, "hidden");
	complain("shown");
}

static void quiet_hides_all_but_a_commands_own_errors(void **state)
{
	(void)state;
	lines_of(refuse_quietly);
	assert_string_equal(output, "verbena: shown\n");
}

static void explain_hostile_text(void)
{
	explain_text(0, "a\nb\033[2J\177 \xc2\x9b caf\xc3\xa9 %n");
	explain("%5000s", "long");
}

static void text_stays_on_its_line(void **state)
{
	static const char first[] = "verbena: a?b?[2J? ?? caf\xc3\xa9 %n\n";

	(void)state;
	assert_int_equal(lines_of(explain_hostile_text), 2);
	assert_memory_equal(output, first, strlen(first));
}

static void repeat_one_line(void)
{
	for (int i = 0; i < 1000; i++)
		explain("again");
	explain("another kind");
}

static void repeats_end_with_a_note(void **state)
{
	(void)state;
	assert_int_equal(lines_of(repeat_one_line), 12);
	assert_non_null(strstr(output, NOTE));
	assert_string_equal(strstr(output, NOTE), NOTE "verbena: another kind\n");
}

static void *explain_many_values(void *thread)
{
	for (int i = 0; i < 1000; i++)
		explain("value %d of %p", i, thread);
	return NULL;
}

static void explain_from_threads(void)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, explain_many_values, &output[i]);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void threads_share_the_limit(void **state)
{
	(void)state;
	assert_int_equal(lines_of(explain_from_threads), 40);
	assert_non_null(strstr(output, NOTE));
	for (const char *line = output; *line; line = strchr(line, '\n') + 1)
		assert_memory_equal(line, "verbena: value ", strlen("verbena: value "));
}

static void explain_many_kinds(void)
{
	for (uintptr_t kind = 0; kind < 1000; kind++)
		explain_text(kind, "first of its kind");
}

static void no_kind_loses_its_first_line(void **state)
{
	(void)state;
	assert_int_equal(lines_of(explain_many_kinds), 1000);
}

static void refuse_into_a_closed_pipe(void)
{
	int ends[2];
	sigset_t blocked;

	signal(SIGPIPE, SIG_DFL);
	if (pipe(ends) || close(ends[0]) || dup2(ends[1], STDERR_FILENO) < 0)
		_exit(1);
	refuse_once();
	sigprocmask(SIG_BLOCK, NULL, &blocked);
	_exit(sigismember(&blocked, SIGPIPE));
}

static void a_closed_stderr_is_harmless(void **state)
{
	(void)state;
	assert_int_equal(lines_of(refuse_into_a_closed_pipe), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_refusal_prints_one_line_and_keeps_errno),
		cmocka_unit_test(quiet_hides_all_but_a_commands_own_errors),
		cmocka_unit_test(text_stays_on_its_line),
		cmocka_unit_test(repeats_end_with_a_note),
		cmocka_unit_test(threads_share_the_limit),
		cmocka_unit_test(no_kind_loses_its_first_line),
		cmocka_unit_test(a_closed_stderr_is_harmless),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
