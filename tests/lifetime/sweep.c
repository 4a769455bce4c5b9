/* Preloaded, it runs a program again and again, and fails each of its allocations or plugin calls
 * in turn. A run must end in an error that names the cause, or print what a run without a failure
 * prints, and leave nothing behind.
 *
 *   SWEEP         allocations, shortages, calls or losses
 *   SWEEP_STRIDE  takes only one in so many
 *   SWEEP_POINT   runs only that one, and shows what it wrote
 */
#include "trial.h"

#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

/* What lasts as long as the process: stdout's buffer, the record of the plugin, its operator, and
 * validation's table of streams. */
enum { LASTING_BLOCKS = 4 };

enum { SIDE_BY_SIDE = 4 };

static program subject;

static size_t blocks_from(const trial *run, const void *caller)
{
    size_t count = 0;
    for (size_t i = 0; i < run->block_count && i < MOST_LEFT; i++)
        count += run->blocks[i] == caller;
    return count;
}

/* The caller of a block that the clean run does not leave, or NULL. */
static const void *find_leak(const trial *run, const trial *clean)
{
    for (size_t i = 0; i < run->block_count && i < MOST_LEFT; i++)
        if (blocks_from(run, run->blocks[i]) > blocks_from(clean, run->blocks[i]))
            return run->blocks[i];
    return NULL;
}

static bool names_cause(const trial *run, const char *text)
{
    if (run->kind >= FAIL_CALL)
        return strstr(text, "DISCRETE_ERROR_PLANTED");
    return strstr(text, "out of host memory") || strstr(text, "out of memory") ||
           strstr(text, "Cannot allocate memory") || strstr(text, "failed to allocate heap memory");
}

/* What the program itself said last, among the lines of devplug's log. */
static bool ends_clearly(const trial *run)
{
    char text[sizeof run->errors];
    memcpy(text, run->errors, sizeof text);
    const char *said = "";
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (*line && strncmp(line, "devplug: ", strlen("devplug: ")) != 0)
            said = line;
    return names_cause(run, said);
}

static const char *find_fault(const trial *run, const trial *clean)
{
    if (!run->returned || !WIFEXITED(run->ending) || WEXITSTATUS(run->ending) > 1)
        return "it crashed, hung or blamed its usage";
    if (run->card_objects)
        return "objects are left on the card";
    if (find_leak(run, clean))
        return "host memory leaks";
    if (run->descriptors > clean->descriptors)
        return "a file is left open";
    if (strstr(run->errors, "not freed"))
        return "device memory was held until the device closed";
    if (WEXITSTATUS(run->ending))
        return ends_clearly(run) ? NULL : "its error does not name the cause";
    if (strcmp(run->output, clean->output) != 0)
        return "it succeeded with a wrong result";
    if (run->function && run->kind == FAIL_CALL && !names_cause(run, run->errors))
        return "the failure was swallowed";
    return NULL;
}

/* In the form that addr2line takes. */
static void print_place(const char *label, const void *address)
{
    Dl_info place;
    if (address && dladdr(address, &place))
        printf("  %s %s 0x%tx\n", label, place.dli_fname,
               (const char *)address - (const char *)place.dli_fbase);
}

static void print_trial(const trial *run, const trial *clean, const char *verdict)
{
    printf("SWEEP_POINT=%ld %s: %s\n", run->point, run->function ? run->function : "", verdict);
    print_place("failed in", run->caller);
    print_place("leaked from", find_leak(run, clean));
    printf("%s%s\n", run->output, run->errors);
}

static failure read_kind(void)
{
    static const char *const names[] = {[FAIL_ALLOCATION] = "allocations",
                                        [EXHAUST_MEMORY] = "shortages",
                                        [FAIL_CALL] = "calls",
                                        [LOSE_DEVICE] = "losses"};
    const char *setting = getenv("SWEEP");
    for (failure kind = 0; setting && kind < DP_COUNT_OF(names); kind++)
        if (strcmp(setting, names[kind]) == 0)
            return kind;
    errx(EXIT_FAILURE, "SWEEP takes allocations, shortages, calls or losses");
}

static long read_count(const char *variable, long otherwise)
{
    const char *setting = getenv(variable);
    const long count = setting ? strtol(setting, NULL, 10) : otherwise;
    if (setting && count < 1)
        errx(EXIT_FAILURE, "%s takes a number above 0", variable);
    return count;
}

static int show_one(const trial *clean, long point)
{
    trial *run = trial_start(&subject, clean->kind, point);
    trial_wait(run);
    const char *fault = find_fault(run, clean);
    print_trial(run, clean, fault ? fault : "good");
    return fault != NULL;
}

static int sweep_all(const trial *clean, long stride)
{
    trial *running[SIDE_BY_SIDE];
    const long count = clean->points / stride;
    long faults = 0;
    long errors = 0;
    for (long done = 0, started = 0; done < count; done++) {
        for (; started < count && started < done + SIDE_BY_SIDE; started++)
            running[started % SIDE_BY_SIDE] =
                trial_start(&subject, clean->kind, (started + 1) * stride);
        trial *run = running[done % SIDE_BY_SIDE];
        trial_wait(run);
        const char *fault = find_fault(run, clean);
        if (fault)
            print_trial(run, clean, fault);
        if (run->function)
            printf("failed %s\n", run->function);
        faults += fault != NULL;
        errors += run->ending != 0;
        trial_destroy(run);
    }
    printf("%ld runs, %ld ended in an error, %ld faults\n", count, errors, faults);
    return faults > 0 || errors == 0;
}

static int sweep(int argc, char **argv, char **environment)
{
    (void)environment;
    /* Unbuffered, so that the children inherit no text. */
    setvbuf(stdout, NULL, _IONBF, 0);
    void *plugin = dlopen(TEST_PLUGINS "/libdevplug-discrete.so", RTLD_NOW);
    if (!plugin)
        errx(EXIT_FAILURE, "%s", dlerror());
    subject = (program){subject.main, argc, argv, dlsym(plugin, "discrete_control")};
    trial *clean = trial_start(&subject, read_kind(), 0);
    trial_wait(clean);
    if (clean->ending || !*clean->output || clean->block_count > LASTING_BLOCKS ||
        find_fault(clean, clean)) {
        print_trial(clean, &(trial){0}, "the run without a failure is not clean");
        return EXIT_FAILURE;
    }
    const long point = read_count("SWEEP_POINT", 0);
    return point ? show_one(clean, point) : sweep_all(clean, read_count("SWEEP_STRIDE", 1));
}

typedef int starter(int (*main)(int, char **, char **), int argc, char **argv, void (*init)(void),
                    void (*fini)(void), void (*linker_fini)(void), void *stack_end);
starter __libc_start_main;

/* Takes the place of `main`, so that each trial costs a fork and no exec. */
int __libc_start_main(int (*main)(int, char **, char **), int argc, char **argv, void (*init)(void),
                      void (*fini)(void), void (*linker_fini)(void), void *stack_end)
{
    starter *start;
    *(void **)&start = dlsym(RTLD_NEXT, "__libc_start_main");
    subject.main = main;
    return start(sweep, argc, argv, init, fini, linker_fini, stack_end);
}
