/* The commands of `verbena`. A new one is a struct command here, and a row in main.c. */
#pragma once

#include <stdbool.h>

enum { EXIT_USAGE = 2, MAX_COMMAND_FLAGS = 4 };

/* A long option without a value, such as --json. */
struct command_flag {
	const char *name;
	const char *help;
	bool *given;
};

struct command {
	const char *name;
	const char *operands; /* for the usage line; NULL if it takes none */
	bool runs_program;    /* its options end at the first operand */
	const char *summary;
	struct command_flag flags[MAX_COMMAND_FLAGS];
	/* Returns the exit status. The options are already checked and applied, so settings() has them. */
	int (*run)(char **operands);
};

extern const struct command run_command;
extern const struct command env_command;
extern const struct command doctor_command;
extern const struct command settings_command;
extern const struct command status_command;
extern const struct command top_command;
extern const struct command inject_command;
