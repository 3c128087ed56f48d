/* The `verbena` command line: finds the command, applies its options and runs it. */
#include "base/explain.h"
#include "cli/command.h"
#include "cli/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct command *const commands[] = {
	&run_command,    &env_command,      &status_command, &top_command,
	&inject_command, &settings_command, &doctor_command, NULL,
};

static int print_overview(void)
{
	puts("Usage: verbena COMMAND [OPTION]...\n"
	     "       verbena --version\n\n"
	     "Verbena is a RoCE network card made of software.\n\n"
	     "Commands:");
	for (const struct command *const *command = commands; *command; command++)
		printf("  %-10s%s\n", (*command)->name, (*command)->summary);
	putchar('\n');
	options_print_help(NULL);
	puts("\nExample:\n  verbena run ibv_devinfo");
	return EXIT_SUCCESS;
}

static int print_usage(const struct command *command)
{
	printf("Usage: verbena %s [OPTION]...%s%s\n\n%s.\n\n", command->name, command->operands ? " " : "",
	       command->operands ? command->operands : "", command->summary);
	options_print_help(command);
	return EXIT_SUCCESS;
}

static const struct command *find_command(const char *name)
{
	for (const struct command *const *command = commands; *command; command++)
		if (!strcmp((*command)->name, name))
			return *command;
	complain("unknown %s '%s'; see `verbena --help`", *name == '-' ? "option" : "command", name);
	return NULL;
}

static int start(const struct command *command, int argc, char **argv)
{
	char **operands;
	enum options_outcome outcome = options_apply(command, argc, argv, &operands);

	if (outcome == OPTIONS_HELP)
		return print_usage(command);
	if (outcome == OPTIONS_INVALID)
		return EXIT_USAGE;
	if (*operands && !command->operands) {
		complain("unexpected argument '%s'; see `verbena %s --help`", *operands, command->name);
		return EXIT_USAGE;
	}
	return command->run(operands);
}

static int dispatch(int argc, char **argv)
{
	if (argc < 2) {
		complain("no command given; try `verbena run ibv_devinfo`, or see `verbena --help`");
		return EXIT_USAGE;
	}
	if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-V")) {
		puts("verbena " VERBENA_VERSION);
		return EXIT_SUCCESS;
	}

	bool help = !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help");

	if (help && argc == 2)
		return print_overview();

	const struct command *command = find_command(argv[help ? 2 : 1]);

	if (!command)
		return EXIT_USAGE;
	return help ? print_usage(command) : start(command, argc - 1, argv + 1);
}

int main(int argc, char **argv)
{
	int status = dispatch(argc, argv);

	if (fflush(stdout) || ferror(stdout)) {
		complain("cannot write the output: %m");
		return EXIT_FAILURE;
	}
	return status;
}
