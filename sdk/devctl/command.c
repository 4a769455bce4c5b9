#include "command.h"

#include "output.h"
#include "text.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

/* Codes for getopt_long, beyond those of letters. */
enum { OPERAND = 1, FIRST_LONG_CODE = 256 };
enum { COMMON_JSON, COMMON_HELP, COMMON_COUNT };
_Static_assert(COMMAND_MAX_OPTIONS + COMMON_COUNT == COMMAND_ALL_OPTIONS, "a common option is new");

static const command_option common_options[COMMON_COUNT] = {
    [COMMON_JSON] = {.name = "json", .help = "print JSON, for programs"},
    [COMMON_HELP] = {.name = "help", .letter = 'h', .help = "print this help"},
};

const command_option *command_option_at(const command *self, int index)
{
    return index < COMMAND_MAX_OPTIONS ? &self->options[index]
                                       : &common_options[index - COMMAND_MAX_OPTIONS];
}

const char *option_value(const invocation *call, int index)
{
    return call->options[index].count ? call->options[index].items[0] : NULL;
}

int option_seconds(const invocation *call, int index, double *seconds)
{
    enum { LONGEST = 24 * 60 * 60 };
    const char *text = option_value(call, index);
    char *end;
    if (!text)
        return EXIT_DONE;
    *seconds = strtod(text, &end);
    if (*end || !(*seconds > 0 && *seconds <= LONGEST))
        return usage_error(call->command, "--%s takes seconds, above 0 and up to %d: '%s'",
                           call->command->options[index].name, LONGEST, text);
    return EXIT_DONE;
}

int option_whole_number(const invocation *call, int index, uint64_t *number)
{
    const char *text = option_value(call, index);
    if (!text)
        return EXIT_DONE;
    *number = strtoull(text, NULL, 10);
    if (!*text || text[strspn(text, "0123456789")] || *number > INT64_MAX)
        return usage_error(call->command, "--%s takes a whole number below 2^63: '%s'",
                           call->command->options[index].name, text);
    return EXIT_DONE;
}

int usage_error(const command *self, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report_list(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try 'devctl%s%s --help'.\n", self ? " " : "", self ? self->name : "");
    return EXIT_USAGE;
}

char *command_synopsis(const command *self)
{
    char *text = text_format("devctl %s", self->name);
    if (self->operand)
        text_append(&text, " ", "%s", self->operand);
    if (self->second_operand)
        text_append(&text, " ", "[%s]", self->second_operand);
    for (int index = 0; index < COMMAND_MAX_OPTIONS && self->options[index].name; index++) {
        const command_option *option = &self->options[index];
        text_append(&text, " ", "%s", option->required ? "" : "[");
        if (option->letter)
            text_append(&text, "", "-%c", option->letter);
        else
            text_append(&text, "", "--%s", option->name);
        if (option->value)
            text_append(&text, " ", "%s", option->value);
        text_append(&text, "", "%s%s", option->required ? "" : "]", option->repeats ? "..." : "");
    }
    text_append(&text, " ", "[--json]");
    return text;
}

/* A long line breaks before an optional part, and goes on below the command's first argument. */
static void print_usage(const command *self)
{
    enum { LINE_WIDTH = 100 };
    char *synopsis = command_synopsis(self);
    const int indent = (int)(strlen("usage: devctl ") + strlen(self->name));
    int column = (int)strlen("usage: ");
    print("usage: ");
    for (const char *part = synopsis; *part;) {
        const char *next = strstr(part + 1, " [");
        const int length = (int)(next ? (size_t)(next - part) : strlen(part));
        if (column + length > LINE_WIDTH) {
            print("\n%*s", indent, "");
            column = indent;
        }
        print("%.*s", length, part);
        column += length;
        part += length;
    }
    free(synopsis);
}

void command_print_help(const command *self)
{
    print_usage(self);
    print("\n\n%s\n\noptions:\n", self->description);
    for (int index = 0; index < COMMAND_ALL_OPTIONS; index++) {
        const command_option *option = command_option_at(self, index);
        if (!option->name)
            continue;
        const char letter[] = {'-', option->letter, ',', '\0'};
        char *name = text_format("--%s %s", option->name, option->value ? option->value : "");
        print("  %3s %-22s %s\n", option->letter ? letter : "", name, option->help);
        free(name);
    }
}

typedef struct getopt_tables {
    char letters[2 * COMMAND_ALL_OPTIONS + 3];
    struct option names[COMMAND_ALL_OPTIONS + 1];
} getopt_tables;

static getopt_tables make_getopt_tables(const command *self)
{
    /* '-' hands over operands in place, and ':' tells a missing value from an unknown option. */
    getopt_tables tables = {.letters = "-:"};
    char *letter = tables.letters + 2;
    struct option *name = tables.names;
    for (int index = 0; index < COMMAND_ALL_OPTIONS; index++) {
        const command_option *option = command_option_at(self, index);
        if (!option->name)
            continue;
        *name++ = (struct option){option->name, option->value ? required_argument : no_argument,
                                  NULL, FIRST_LONG_CODE + index};
        if (option->letter)
            *letter++ = option->letter;
        if (option->letter && option->value)
            *letter++ = ':';
    }
    return tables;
}

static int option_index(const command *self, int code)
{
    for (int index = 0; index < COMMAND_ALL_OPTIONS; index++)
        if (command_option_at(self, index)->letter == code)
            return index;
    return code - FIRST_LONG_CODE;
}

static int take_operand(invocation *call, const char *operand)
{
    if (call->command->operand && !call->operand)
        call->operand = operand;
    else if (call->command->second_operand && !call->second_operand)
        call->second_operand = operand;
    else
        return usage_error(call->command, "unexpected argument '%s'", operand);
    return EXIT_DONE;
}

static int take_option(invocation *call, int index, const char *value)
{
    const command_option *option = &call->command->options[index];
    option_values *values = &call->options[index];
    if (values->count && option->value && !option->repeats)
        return usage_error(call->command, "--%s is given twice", option->name);
    values->items = checked(realloc(values->items, (values->count + 1) * sizeof *values->items));
    values->items[values->count++] = option->value ? value : "";
    return EXIT_DONE;
}

static int refuse_option(const command *self, int code, const char *word)
{
    if (code == ':')
        return usage_error(self, "%s needs a value", word);
    if (optopt >= FIRST_LONG_CODE)
        return usage_error(self, "--%s takes no value",
                           command_option_at(self, optopt - FIRST_LONG_CODE)->name);
    if (optopt)
        return usage_error(self, "unknown option '-%c'", optopt);
    return usage_error(self, "unknown option '%s'", word);
}

static int parse(invocation *call, int argc, char **argv, bool *out_help)
{
    const command *self = call->command;
    const getopt_tables tables = make_getopt_tables(self);
    int status = EXIT_DONE;
    int code;
    while (!status && (code = getopt_long(argc, argv, tables.letters, tables.names, NULL)) != -1) {
        const int index = option_index(self, code);
        if (code == OPERAND)
            status = take_operand(call, optarg);
        else if (index < 0)
            status = refuse_option(self, code, argv[optind - 1]);
        else if (index == COMMAND_MAX_OPTIONS + COMMON_JSON)
            call->json = true;
        else if (index == COMMAND_MAX_OPTIONS + COMMON_HELP)
            *out_help = true;
        else
            status = take_option(call, index, optarg);
    }
    while (!status && optind < argc)
        status = take_operand(call, argv[optind++]);
    return status;
}

static int check_complete(const invocation *call)
{
    const command *self = call->command;
    if (self->operand && !call->operand)
        return usage_error(self, "%s is missing", self->operand);
    for (int index = 0; index < COMMAND_MAX_OPTIONS; index++) {
        const command_option *option = &self->options[index];
        if (option->required && !call->options[index].count)
            return usage_error(self, "--%s %s is missing", option->name, option->value);
    }
    return EXIT_DONE;
}

int command_execute(const command *self, int argc, char **argv)
{
    invocation call = {.command = self};
    bool help = false;
    int status = parse(&call, argc, argv, &help);
    if (!status && help)
        command_print_help(self);
    else if (!status && (status = check_complete(&call)) == EXIT_DONE)
        status = self->run(&call);
    for (int index = 0; index < COMMAND_MAX_OPTIONS; index++)
        free(call.options[index].items);
    return status;
}
