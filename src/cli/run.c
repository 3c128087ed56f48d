/* `verbena run`: becomes the user's command, so its signals, streams and exit status are its own. */
#include "base/explain.h"
#include "base/settings.h"
#include "cli/command.h"
#include "cli/environment.h"
#include "cli/supervise.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* As a shell reports them. */
enum { EXIT_CANNOT_EXECUTE = 126, EXIT_NOT_FOUND = 127 };

/* execvp() also says EACCES when the command is nowhere, but a folder of PATH is closed to this user. */
static bool exists_in_path(const char *name)
{
	for (const char *folder = getenv("PATH"); folder;) {
		int length = (int)strcspn(folder, ":");
		char path[PATH_MAX];

		snprintf(path, sizeof(path), "%.*s%s%s", length, folder, length ? "/" : "", name);
		if (!access(path, F_OK))
			return true;
		folder = folder[length] ? folder + length + 1 : NULL;
	}
	return false;
}

static int run(char **operands)
{
	const char *name = operands[0];

	if (!name) {
		complain("run needs a command, as in `verbena run ibv_devinfo`");
		return EXIT_USAGE;
	}
	if (!environment_prepare() || (settings()->tools.check && !supervise()))
		return EXIT_FAILURE;
	execvp(name, operands);

	int error = errno;

	if (!strchr(name, '/') && (error == ENOENT || error == EACCES) && !exists_in_path(name)) {
		complain("cannot run '%s': command not found", name);
		return EXIT_NOT_FOUND;
	}
	complain("cannot run '%s': %s", name, strerror(error));
	return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}

const struct command run_command = {
	.name = "run",
	.operands = "[--] COMMAND [ARGUMENT]...",
	.runs_program = true,
	.summary = "Run a command with the RDMA device verbena0 present",
	.run = run,
};
