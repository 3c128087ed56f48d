/* Reads options. Settings travel in the environment, which is where the command's processes find them. */
#include "cli/options.h"

#include "base/explain.h"
#include "base/settings.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OPTION_FABRIC = 256, OPTION_FIRST_FLAG };

static const struct option shared_options[] = {
	{"option", required_argument, NULL, 'o'},
	{"fabric", required_argument, NULL, OPTION_FABRIC},
	{"quiet", no_argument, NULL, 'q'},
	{"help", no_argument, NULL, 'h'},
};

enum { SHARED_OPTIONS = sizeof(shared_options) / sizeof(*shared_options) };

void options_print_help(const struct command *command)
{
	puts("Options:\n"
	     "  -o, --option KEY=VALUE  Change a setting; `verbena settings` lists them\n"
	     "      --fabric NAME       Use a separate fabric, which other programs cannot reach\n"
	     "  -q, --quiet             Do not explain refused verbs and failed requests");
	for (int i = 0; command && i < MAX_COMMAND_FLAGS && command->flags[i].name; i++)
		printf("      --%-17s %s\n", command->flags[i].name, command->flags[i].help);
	puts("  -h, --help              Show this help");
}

static void complain_of_key(struct span key)
{
	char keys[1024] = "";

	for (const struct setting *setting = setting_table; setting->key; setting++) {
		size_t used = strlen(keys);

		snprintf(keys + used, sizeof(keys) - used, "%s%s", used ? ", " : "", setting->key);
	}
	complain("unknown setting '%.*s': the keys are %s", key.length > 100 ? 100 : (int)key.length,
		 key.start, keys);
}

static bool apply_setting(const char *key_text, size_t key_length, const char *value)
{
	struct span key = span_trimmed(key_text, key_length);
	const struct setting *setting = setting_find(key);
	struct settings scratch = {0};
	struct setting_error error;

	if (!setting) {
		complain_of_key(key);
		return false;
	}
	if (!value) {
		complain("%s needs a value, as in -o %s=VALUE: it takes %s", setting->key, setting->key,
			 setting->type->allowed);
		return false;
	}
	if (!setting_parse(setting, value, &scratch, &error)) {
		complain("%s", error.text);
		return false;
	}
	if (setenv(setting_variable(setting).text, setting_show(setting, &scratch).text, 1)) {
		complain("cannot set %s: %m", setting->key);
		return false;
	}
	return true;
}

/* `word` is the argument that the option came from. */
static bool apply_option(const struct command *command, int option, const char *word)
{
	switch (option) {
	case 'o': {
		size_t key_length = strcspn(optarg, "=");

		return apply_setting(optarg, key_length, optarg[key_length] ? optarg + key_length + 1 : NULL);
	}
	case OPTION_FABRIC:
		return apply_setting("fabric", strlen("fabric"), optarg);
	case 'q':
		return apply_setting("quiet", strlen("quiet"), "on");
	case ':':
		complain("option '%s' needs a value; see `verbena %s --help`", word, command->name);
		return false;
	case '?':
		complain("unknown option '%s'; see `verbena %s --help`", word, command->name);
		return false;
	default:
		*command->flags[option - OPTION_FIRST_FLAG].given = true;
		return true;
	}
}

enum options_outcome options_apply(const struct command *command, int argc, char **argv, char ***operands)
{
	struct option options[SHARED_OPTIONS + MAX_COMMAND_FLAGS + 1] = {0};

	memcpy(options, shared_options, sizeof(shared_options));
	for (int i = 0; i < MAX_COMMAND_FLAGS; i++)
		options[SHARED_OPTIONS + i] =
			(struct option){command->flags[i].name, no_argument, NULL, OPTION_FIRST_FLAG + i};

	for (;;) {
		const char *word = argv[optind];
		/* '+' stops at the first operand: what follows belongs to the user's command. */
		int option = getopt_long(argc, argv, "+:o:qh", options, NULL);

		if (option == -1)
			break;
		if (option == 'h')
			return OPTIONS_HELP;
		if (!apply_option(command, option, word))
			return OPTIONS_INVALID;
	}
	if (settings_error()) {
		complain("%s", settings_error());
		return OPTIONS_INVALID;
	}
	*operands = argv + optind;
	return OPTIONS_VALID;
}
