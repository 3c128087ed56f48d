/* `verbena settings`: the table of settings, with the values that a command would get. */
#include "base/settings.h"
#include "cli/command.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define ROW "%-15s %-*s %-8s %s"

static int widest_value(void)
{
	size_t widest = strlen("VALUE");

	for (const struct setting *setting = setting_table; setting->key; setting++)
		widest = MAX(widest, strlen(setting_show(setting, settings()).text));
	return (int)widest;
}

static int list_settings(char **operands)
{
	int width = widest_value() + 1;

	(void)operands;
	printf(ROW "\n", "KEY", width, "VALUE", "DEFAULT", "MEANING (ALLOWED VALUES)");
	for (const struct setting *setting = setting_table; setting->key; setting++)
		printf(ROW " (%s)\n", setting->key, width, setting_show(setting, settings()).text,
		       setting->initial ? setting->initial : "-", setting->help, setting->type->allowed);
	puts("\nSet one with `verbena run -o KEY=VALUE`, or with a variable such as VERBENA_WQE_BA_PAGE.");
	return EXIT_SUCCESS;
}

const struct command settings_command = {
	.name = "settings",
	.summary = "List every setting with its value, default and range",
	.run = list_settings,
};
