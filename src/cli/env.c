/* `verbena env`: prints the variables that `verbena run` would give a command. */
#include "base/explain.h"
#include "base/settings.h"
#include "cli/command.h"
#include "cli/environment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool plain;

/* Between single quotes a shell takes everything as text, except another single quote. */
static void print_export(const char *name, const char *value)
{
	printf("export %s='", name);
	for (; *value; value++) {
		if (*value == '\'')
			fputs("'\\''", stdout);
		else
			putchar(*value);
	}
	puts("'");
}

static bool print_variable(const char *name)
{
	const char *value = getenv(name);

	if (!value)
		return true;
	if (!plain) {
		print_export(name, value);
		return true;
	}
	if (strpbrk(value, "\r\n")) {
		complain("%s holds a line break, which --plain cannot print", name);
		return false;
	}
	printf("%s=%s\n", name, value);
	return true;
}

static int print_environment(char **operands)
{
	(void)operands;
	if (!environment_prepare())
		return EXIT_FAILURE;
	for (const char *const *name = environment_names(); *name; name++)
		if (!print_variable(*name))
			return EXIT_FAILURE;
	for (const struct setting *setting = setting_table; setting->key; setting++)
		if (!print_variable(setting_variable(setting).text))
			return EXIT_FAILURE;
	return EXIT_SUCCESS;
}

const struct command env_command = {
	.name = "env",
	.summary = "Print the variables that give a shell the device: eval \"$(verbena env)\"",
	.flags = {{"plain", "Print NAME=VALUE without quoting, for a CI job's environment file", &plain}},
	.run = print_environment,
};
