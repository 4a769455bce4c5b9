/* A command of devctl. Its parser and its help both come from this description. */
#ifndef DEVCTL_COMMAND_H
#define DEVCTL_COMMAND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2 };
enum { COMMAND_MAX_OPTIONS = 12 };
enum { COMMAND_ALL_OPTIONS = COMMAND_MAX_OPTIONS + 2 }; /* with --json and --help */

typedef struct command_option {
    const char *name;
    const char *value; /* what the help calls its value; NULL for a switch */
    const char *help;
    char letter; /* 0 if it has no short form */
    bool required;
    bool repeats;
} command_option;

/* The values that an option was given, in order. A switch has the value "". */
typedef struct option_values {
    const char **items;
    size_t count;
} option_values;

typedef struct invocation {
    const struct command *command;
    const char *operand;
    const char *second_operand; /* NULL if it was left out */
    bool json;
    option_values options[COMMAND_MAX_OPTIONS]; /* in the order of command.options */
} invocation;

typedef struct command {
    const char *name;
    const char *operand;        /* what the help calls it; NULL if the command takes none */
    const char *second_operand; /* likewise; it is optional */
    const char *summary;
    const char *description;
    /* --json and --help are added to these. */
    command_option options[COMMAND_MAX_OPTIONS];
    /* Returns an EXIT_* status, having reported any failure. */
    int (*run)(const invocation *call);
} command;

extern const command list_command;
extern const command info_command;
extern const command ops_command;
extern const command run_command;
extern const command test_command;
extern const command bench_command;
extern const command new_command;

/* Parses and runs. argv[0] is the command's name. */
int command_execute(const command *self, int argc, char **argv);

void command_print_help(const command *self);

/* "devctl NAME OPERAND [OPTION]...". The caller frees it. */
char *command_synopsis(const command *self);

/* The command's own options, then the common ones. An unused place has no name. */
const command_option *command_option_at(const command *self, int index);

/* NULL if the option was not given. */
const char *option_value(const invocation *call, int index);

/* Both leave the result alone if the option was not given, and return an EXIT_* status. */
int option_seconds(const invocation *call, int index, double *seconds);
int option_whole_number(const invocation *call, int index, uint64_t *number);

/* Reports the mistake and where to find help, and returns EXIT_USAGE. `self` may be NULL. */
int usage_error(const command *self, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
