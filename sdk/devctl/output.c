#include "output.h"

#include "command.h"
#include "text.h"

#include <devplug/devplug.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static FILE *results;
static int write_error;
static bool colour;
static bool progress_wanted;
static _Atomic bool progress_shown; /* a plugin's thread may log */

static bool is_terminal(int descriptor)
{
    const char *terminal = getenv("TERM");
    return isatty(descriptor) && !(terminal && strcmp(terminal, "dumb") == 0);
}

static void clear_progress(void)
{
    if (progress_shown)
        fputs("\r\033[K", stderr);
    progress_shown = false;
}

static void log_line(void *user, dp_log_level level, const char *line)
{
    static const char *const levels[] = {"error", "warning", "info", "debug"};
    (void)user;
    report("%s: %s", levels[level < DP_LOG_DEBUG ? level : DP_LOG_DEBUG], line);
}

static void *allocate_or_exit(size_t bytes)
{
    return checked(malloc(bytes));
}

int output_open(void)
{
    const int descriptor = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (descriptor < 0 || !(results = fdopen(descriptor, "w")))
        return report("cannot write to standard output: %s", strerror(errno));
    if (dup2(STDERR_FILENO, STDOUT_FILENO) < 0 && !freopen("/dev/null", "w", stdout))
        return report("cannot open /dev/null: %s", strerror(errno));

    const char *no_colour = getenv("NO_COLOR");
    /* mpirun gives each rank a terminal, wherever its own output goes. */
    colour =
        is_terminal(descriptor) && !(no_colour && *no_colour) && !getenv("OMPI_COMM_WORLD_SIZE");
    progress_wanted = is_terminal(STDERR_FILENO);
    dp_log_set_handler(log_line, NULL);
    /* With this, building a document cannot fail half way. */
    json_set_alloc_funcs(allocate_or_exit, free);
    return EXIT_DONE;
}

int output_close(void)
{
    clear_progress();
    if (fclose(results) != 0 && !write_error)
        write_error = errno;
    if (write_error)
        return report("cannot write to standard output: %s", strerror(write_error));
    return EXIT_DONE;
}

void output_flush(void)
{
    if (fflush(results) != 0 && !write_error)
        write_error = errno;
}

void print(const char *format, ...)
{
    va_list arguments;
    clear_progress();
    va_start(arguments, format);
    if (vfprintf(results, format, arguments) < 0 && !write_error)
        write_error = errno;
    va_end(arguments);
}

style route_style(dp_route route)
{
    if (route == DP_ROUTE_NATIVE)
        return STYLE_GOOD;
    return route == DP_ROUTE_COMPOSED ? STYLE_WARNING : STYLE_BAD;
}

void print_styled(style look, const char *text)
{
    static const int codes[] = {[STYLE_HEADING] = 1,
                                [STYLE_FAINT] = 2,
                                [STYLE_GOOD] = 32,
                                [STYLE_WARNING] = 33,
                                [STYLE_BAD] = 31};
    if (colour && look != STYLE_PLAIN)
        print("\033[%dm%s\033[0m", codes[look], text);
    else
        print("%s", text);
}

void print_json(json_t *document)
{
    /* DEL is the one control character that Jansson leaves unescaped. */
    char *text = checked(json_dumps(document, JSON_INDENT(2) | JSON_ENSURE_ASCII));
    for (char *rest = text; rest;) {
        const char *piece = strsep(&rest, "\x7f");
        print("%s%s", piece, rest ? "\\u007f" : "\n");
    }
    free(text);
    json_decref(document);
}

static char *printable_line(const char *format, va_list arguments)
{
    char *raw = text_format_list(format, arguments);
    char *line = text_printable(raw);
    free(raw);
    return line;
}

int report_list(const char *format, va_list arguments)
{
    char *line = printable_line(format, arguments);
    clear_progress();
    fprintf(stderr, "devctl: %s\n", line);
    free(line);
    return EXIT_FAILED;
}

int report(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report_list(format, arguments);
    va_end(arguments);
    return EXIT_FAILED;
}

int check(dp_status status)
{
    return status == DP_OK ? EXIT_DONE : report("%s", dp_last_error());
}

void progress(const char *format, ...)
{
    if (!progress_wanted)
        return;
    va_list arguments;
    va_start(arguments, format);
    char *line = printable_line(format, arguments);
    va_end(arguments);
    /* Wrapping is switched off for the line: only the last row of a wrapped one could be erased. */
    fprintf(stderr, "\r\033[K\033[?7l%s\033[?7h", line);
    progress_shown = true;
    free(line);
}
