/* The options that every command takes, and each command's own flags. */
#pragma once

#include "cli/command.h"

enum options_outcome { OPTIONS_VALID, OPTIONS_INVALID, OPTIONS_HELP };

/* Puts the settings in the environment, or complains. argv[0] is the command's name. */
enum options_outcome options_apply(const struct command *command, int argc, char **argv, char ***operands);

/* Lists the shared options, and the flags of `command` unless it is NULL. */
void options_print_help(const struct command *command);
