#include "command.h"
#include "manual.h"
#include "output.h"
#include "worker.h"

#include <devplug/devplug.h>
#include <locale.h>

static const command *const commands[] = {&list_command, &info_command,  &ops_command, &run_command,
                                          &test_command, &bench_command, &new_command};

static int print_help(void)
{
    print("usage: devctl COMMAND [ARGUMENTS] [--json]\n"
          "       devctl --help | --version | --manual [COMMAND] | --completion\n\n"
          "Shows and exercises the devices that devplug can open.\n\n"
          "commands:\n");
    for (size_t index = 0; index < DP_COUNT_OF(commands); index++)
        print("  %-6s %s\n", commands[index]->name, commands[index]->summary);
    print("\n'devctl COMMAND --help' describes a command.\n"
          "The exit status is 0 when done, 1 if the work failed and 2 for wrong usage.\n");
    return EXIT_DONE;
}

static int print_version(void)
{
    print("devctl (devplug) %s, plugin ABI %d.%d\n", dp_version(), DP_ABI_MAJOR, DP_ABI_MINOR);
    return EXIT_DONE;
}

/* NULL if there is none of that name. */
static const command *find_command(const char *name)
{
    for (size_t index = 0; name && index < DP_COUNT_OF(commands); index++)
        if (!strcmp(name, commands[index]->name))
            return commands[index];
    return NULL;
}

/* `name` is NULL for the page of devctl itself. */
static int print_manual(const char *name)
{
    if (!name)
        manual_print_overview(commands, DP_COUNT_OF(commands));
    else if (find_command(name))
        manual_print_command(find_command(name));
    else
        return usage_error(NULL, "unknown command '%s'", name);
    return EXIT_DONE;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2)
        return usage_error(NULL, "a command is missing");
    const bool help = !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h");
    if (help || !strcmp(argv[1], "help")) {
        if (!find_command(argv[2]))
            return print_help();
        command_print_help(find_command(argv[2]));
        return EXIT_DONE;
    }
    if (!strcmp(argv[1], WORKER_ARGUMENT))
        return worker_serve();
    if (!strcmp(argv[1], "--version"))
        return print_version();
    if (!strcmp(argv[1], "--manual"))
        return print_manual(argv[2]);
    if (!strcmp(argv[1], "--completion")) {
        completion_print(commands, DP_COUNT_OF(commands));
        return EXIT_DONE;
    }
    if (find_command(argv[1]))
        return command_execute(find_command(argv[1]), argc - 1, argv + 1);
    if (argv[1][0] == '-')
        return usage_error(NULL, "a command must come before '%s'", argv[1]);
    return usage_error(NULL, "unknown command '%s'", argv[1]);
}

int main(int argc, char **argv)
{
    /* For the widths of characters only: numbers are read and written alike everywhere. */
    setlocale(LC_CTYPE, "");
    if (output_open() != EXIT_DONE)
        return EXIT_FAILED;
    const int status = dispatch(argc, argv);
    const int closed = output_close();
    return status != EXIT_DONE ? status : closed;
}
