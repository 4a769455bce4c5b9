#include "program.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

int complain(const char *program, int status)
{
    if (status == EXIT_USAGE)
        fprintf(stderr, "%s: %s (see %s --help)\n", program, failure_message(), program);
    else
        fprintf(stderr, "%s: %s\n", program, failure_message());
    return status;
}

bool hold_standard_streams(void)
{
    for (int number = STDIN_FILENO; number <= STDERR_FILENO; number++)
        if (fcntl(number, F_GETFD) < 0 &&
            open("/dev/null", number == STDIN_FILENO ? O_WRONLY : O_RDONLY) < 0)
            return FAIL("/dev/null: %s", strerror(errno));
    return true;
}

bool flush_output(void)
{
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           FAIL("cannot write the standard output: %s", strerror(errno));
}

static bool point_output_at(int descriptor)
{
    return dup2(descriptor, STDOUT_FILENO) >= 0 ||
           FAIL("cannot redirect the standard output: %s", strerror(errno));
}

bool open_device(dp_status (*opener)(const char *, dp_device **), const char *name,
                 dp_device **out_device)
{
    const int results = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (results < 0)
        return FAIL("cannot keep the standard output: %s", strerror(errno));
    bool good = flush_output() && point_output_at(STDERR_FILENO) &&
                (opener(name, out_device) == DP_OK || FAIL("%s", dp_last_error()));
    /* A banner that cannot be written is no failure of the results. */
    fflush(stdout);
    clearerr(stdout);
    good = point_output_at(results) && good;
    close(results);
    return good;
}

double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

json_t *joined(json_t *object, json_t *more)
{
    const bool good = json_object_update(object, more) == 0;
    json_decref(more);
    if (!good)
        json_decref(object);
    return good ? object : NULL;
}

json_t *appended(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

bool print_json(json_t *value)
{
    char *line = json_dumps(value, JSON_REAL_PRECISION(7));
    json_decref(value);
    if (!line)
        return FAIL("out of host memory");
    fputs(line, stdout);
    free(line);
    return true;
}

json_t *describe_routes(const dp_device *device)
{
    json_t *counts = json_object();
    for (dp_route route = DP_ROUTE_NATIVE; route <= DP_ROUTE_HOST; route++)
        counts = joined(counts, json_pack("{s:I}", dp_route_name(route),
                                          (json_int_t)dp_device_route_count(device, route)));
    return counts;
}
