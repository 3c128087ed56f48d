/* Reads options. Settings travel in the environment, which is where the command's processes find them. */
#include "cli/options.h"

#include "base/bits.h"
#include "base/explain.h"
#include "base/settings.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An option that stands for the setting of its name. One with no value turns that on. */
static const struct shorthand {
	const char *name;
	const char *value;
	const char *help;
} shorthands[] = {
	{"fabric", "NAME", "Use a separate fabric, which other programs cannot reach"},
	{"netdev", "IFACE", "Reach other hosts through this interface, with RoCEv2"},
	{"wire", NULL, "Send packets within this host too"},
	{"pcap", "FILE", "Record the command's packets, for Wireshark"},
	{"check", NULL, "Report misuse that a card lets pass, and then exit with status 66"},
	{"chaos", "SEED", "Delay and reorder requests as far as the specification allows"},
	{"trace", NULL, "Print each verb and completion"},
};

static const struct option short_options[] = {
	{"option", required_argument, NULL, 'o'},
	{"quiet", no_argument, NULL, 'q'},
	{"help", no_argument, NULL, 'h'},
};

enum {
	OPERAND = 1,
	SHORTHANDS = ARRAY_SIZE(shorthands),
	OPTION_FIRST_SHORTHAND = 256,
	OPTION_FIRST_FLAG = OPTION_FIRST_SHORTHAND + SHORTHANDS,
	MAX_OPTIONS = ARRAY_SIZE(short_options) + SHORTHANDS + MAX_COMMAND_FLAGS,
};

static void print_long_option(const char *name, const char *value, const char *help)
{
	printf("      --%s %-*s %s\n", name, 16 - (int)strlen(name), value ? value : "", help);
}

void options_print_help(const struct command *command)
{
	puts("Options:\n"
	     "  -o, --option KEY=VALUE  Change a setting; `verbena settings` lists them");
	for (int i = 0; i < SHORTHANDS; i++)
		print_long_option(shorthands[i].name, shorthands[i].value, shorthands[i].help);
	puts("  -q, --quiet             Do not explain refused verbs and failed requests");
	for (int i = 0; command && i < MAX_COMMAND_FLAGS && command->flags[i].name; i++)
		print_long_option(command->flags[i].name, NULL, command->flags[i].help);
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
	case 'q':
		return apply_setting("quiet", strlen("quiet"), "on");
	case ':':
		complain("option '%s' needs a value; see `verbena %s --help`", word, command->name);
		return false;
	case '?':
		complain("unknown option '%s'; see `verbena %s --help`", word, command->name);
		return false;
	case OPTION_FIRST_SHORTHAND ... OPTION_FIRST_FLAG - 1: {
		const struct shorthand *shorthand = &shorthands[option - OPTION_FIRST_SHORTHAND];

		return apply_setting(shorthand->name, strlen(shorthand->name),
				     shorthand->value ? optarg : "on");
	}
	default:
		*command->flags[option - OPTION_FIRST_FLAG].given = true;
		return true;
	}
}

static void list_options(const struct command *command, struct option *option)
{
	option = mempcpy(option, short_options, sizeof(short_options));
	for (int i = 0; i < SHORTHANDS; i++)
		*option++ = (struct option){shorthands[i].name,
					    shorthands[i].value ? required_argument : no_argument, NULL,
					    OPTION_FIRST_SHORTHAND + i};
	for (int i = 0; i < MAX_COMMAND_FLAGS; i++)
		*option++ = (struct option){command->flags[i].name, no_argument, NULL, OPTION_FIRST_FLAG + i};
}

enum options_outcome options_apply(const struct command *command, int argc, char **argv, char ***operands)
{
	struct option options[MAX_OPTIONS + 1] = {0};
	int operand_count = 0;

	list_options(command, options);
	for (;;) {
		const char *word = argv[optind];
		/* '+' stops at the first operand, and '-' gives each one in its turn. */
		int option =
			getopt_long(argc, argv, command->runs_program ? "+:o:qh" : "-:o:qh", options, NULL);

		if (option == -1)
			break;
		if (option == 'h')
			return OPTIONS_HELP;
		if (option == OPERAND)
			argv[operand_count++] = optarg;
		else if (!apply_option(command, option, word))
			return OPTIONS_INVALID;
	}
	if (settings_error()) {
		complain("%s", settings_error());
		return OPTIONS_INVALID;
	}
	*operands = memmove(argv + optind - operand_count, argv, operand_count * sizeof(*argv));
	return OPTIONS_VALID;
}
