#include "manual.h"

#include "output.h"
#include "text.h"

#include <devplug/devplug.h>
#include <stdlib.h>

/* Prints up to the end of the line, and returns that end. */
static const char *print_escaped(const char *text)
{
    print("\\&");
    for (; *text && *text != '\n'; text++) {
        const char *escape = *text == '-'    ? "\\-"
                             : *text == '\\' ? "\\e"
                             : *text == '\'' ? "\\(aq"
                                             : NULL;
        if (escape)
            print("%s", escape);
        else
            print("%c", *text);
    }
    return text;
}

/* Takes `text`. */
static void print_line(const char *before, char *text)
{
    print("%s", before);
    print_escaped(text);
    print("\n");
    free(text);
}

/* Help text is filled, except for indented lines and examples, which keep their shape. */
static void print_description(const char *text)
{
    bool verbatim = false;
    while (*text) {
        const bool keeps_shape = *text == ' ' || strncmp(text, "example", strlen("example")) == 0;
        if (keeps_shape != verbatim)
            print(keeps_shape ? ".nf\n" : ".fi\n");
        verbatim = keeps_shape;
        if (*text == '\n')
            print(".PP");
        else
            text = print_escaped(text);
        print("\n");
        text += *text == '\n';
    }
    if (verbatim)
        print(".fi\n");
}

static void print_heading(const char *page, const char *summary)
{
    print(".TH %s 1 \"\" \"devplug %s\" \"devplug manual\"\n.nh\n.ad l\n.SH NAME\n", page,
          dp_version());
    print("%s \\- ", page);
    print_line("", text_format("%s", summary));
    print(".SH SYNOPSIS\n");
}

static void print_ending(void)
{
    print(".SH EXIT STATUS\n0 when done, 1 if the work failed, 2 for wrong usage.\n"
          ".SH SEE ALSO\n.BR devplug (7),\n");
}

static void print_option(const command_option *option)
{
    print(".TP\n\\fB");
    if (option->letter)
        print("\\-%c\\fR, \\fB", option->letter);
    print("\\-\\-");
    print_escaped(option->name);
    print("\\fR");
    if (option->value) {
        print(" \\fI");
        print_escaped(option->value);
        print("\\fR");
    }
    print_line("\n", text_format("%s", option->help));
}

void manual_print_command(const command *self)
{
    char *page = text_format("devctl-%s", self->name);
    print_heading(page, self->summary);
    free(page);
    print_line("", command_synopsis(self));
    print(".SH DESCRIPTION\n");
    print_description(self->description);
    print(".SH OPTIONS\n");
    for (int index = 0; index < COMMAND_ALL_OPTIONS; index++)
        if (command_option_at(self, index)->name)
            print_option(command_option_at(self, index));
    print_ending();
    print(".BR devctl (1)\n");
}

void manual_print_overview(const command *const *commands, size_t count)
{
    static const command_option options[] = {
        {.name = "help", .letter = 'h', .help = "list the commands"},
        {.name = "version", .help = "print the release and the plugin ABI"},
        {.name = "manual", .value = "[COMMAND]", .help = "print the source of a man page"},
        {.name = "completion", .help = "print the completion script for bash"},
    };
    print_heading("devctl", "show, test and time devplug devices, and start new plugins");
    print("devctl COMMAND [ARGUMENTS] [\\-\\-json]\n.SH DESCRIPTION\n");
    print_description(
        "Shows and exercises the devices that devplug can open. A DEVICE is a name such as cpu,\n"
        "cuda:1, auto or ref.\n\n"
        "Each command prints a table for people, or with --json one document for programs.\n"
        "Errors, the log and progress go to the standard error. Tables are coloured on a\n"
        "terminal, unless NO_COLOR is set.");
    print(".SH COMMANDS\n");
    for (size_t index = 0; index < count; index++) {
        print(".TP\n.BR devctl\\-%s (1)\n", commands[index]->name);
        print_line("", text_format("%s", commands[index]->summary));
    }
    print(".SH OPTIONS\n");
    for (size_t index = 0; index < DP_COUNT_OF(options); index++)
        print_option(&options[index]);
    print_ending();
    print(".BR devplug\\-llm (1)\n");
}
