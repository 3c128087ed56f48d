/* The log behind stderr: one memfd for each test, which all of its processes append to. */
#include "reasons.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "process.h"

static const char prefix[] = "verbena:";
static int log_fd = -1;
static off_t *accounted; /* bytes of the log; shared by the processes of the test */

void reasons_reset(void)
{
	if (accounted)
		close(log_fd);
	else
		accounted = shared_memory(sizeof(*accounted));
	*accounted = 0;
	log_fd = memfd_create("stderr", MFD_CLOEXEC);
	test_ok(fcntl(log_fd, F_SETFL, O_APPEND), "creating the log");
}

void reasons_capture(void)
{
	assert_int_equal(dup2(log_fd, STDERR_FILENO), STDERR_FILENO);
}

/* The caller frees the text. */
static char *read_log(off_t from)
{
	struct stat status;
	size_t length;
	char *log;

	test_ok(fstat(log_fd, &status), "fstat of the log");
	length = (size_t)(status.st_size - from);
	log = test_must(calloc(1, length + 1), "calloc");
	assert_int_equal(pread(log_fd, log, length, from), length);
	*accounted = status.st_size;
	return log;
}

void reasons_print(void)
{
	char *log = read_log(0);

	dprintf(STDERR_FILENO, "%s\n", log);
	free(log);
}

static unsigned int count_lines(off_t from, const char *const *words)
{
	char *log = read_log(from);
	unsigned int count = 0;

	for (char *rest = log, *line; (line = strsep(&rest, "\n"));) {
		bool matches = strncmp(line, prefix, strlen(prefix)) == 0;

		for (const char *const *word = words; word && *word; word++)
			matches = matches && strcasestr(line, *word);
		count += matches;
	}
	free(log);
	return count;
}

unsigned int forget_reasons(void)
{
	return count_lines(*accounted, NULL);
}

void expect_new_reason(void)
{
	if (!forget_reasons())
		test_fail("no reason was printed");
}

void expect_silence(void)
{
	if (forget_reasons())
		test_fail("a reason was printed where none was expected");
}

void reasons_expect_words(const char *const *words)
{
	if (count_lines(0, words))
		return;
	for (; *words; words++)
		dprintf(STDERR_FILENO, "\"%s\" ", *words);
	test_fail("are in no reason together");
}

void reasons_expect_refusal(int result, int error, const char *call)
{
	int actual = result == -1 ? errno : result;

	if (actual != error)
		test_fail("%s gave %d (%s), not %d (%s)", call, actual, strerror(actual), error,
			  strerror(error));
	if (!forget_reasons())
		test_fail("%s failed without a reason", call);
}
