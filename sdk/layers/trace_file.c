#include "trace_file.h"

#include "core/util.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char ending[] = "\n]\n";

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static FILE *file;
static dpi_text name;
static double opened_at;
static bool has_events;
static bool has_failed;
static bool is_forked;

/* The child must not write to its parent's file, and has nothing of it buffered. */
static void leave_to_parent(void)
{
    pthread_mutex_init(&lock, NULL);
    is_forked |= file != NULL;
    file = NULL;
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, leave_to_parent);
}

/* Writes the ending and steps back over it, for the next events to replace. */
static bool seal(void)
{
    return fputs(ending, file) >= 0 && fflush(file) == 0 &&
           fseek(file, -(long)strlen(ending), SEEK_CUR) == 0;
}

static dp_status open_file(const char *path)
{
    const char *mark = strstr(path, "%p");
    dpi_text_clear(&name);
    if (mark)
        dpi_text_add(&name, "%.*s%d%s", (int)(mark - path), path, getpid(), mark + 2);
    else if (is_forked)
        dpi_text_add(&name, "%s.%d", path, getpid());
    else
        dpi_text_add(&name, "%s", path);
    struct stat existing;
    if (stat(name.data, &existing) == 0 && !S_ISREG(existing.st_mode))
        return dpi_invalid("DEVPLUG_TRACE: %s is not a regular file", name.data);
    file = fopen(name.data, "we");
    opened_at = dpi_seconds();
    has_events = has_failed = false;
    if (file && fputc('[', file) != EOF && seal())
        return DP_OK;
    dpi_error_set("DEVPLUG_TRACE: cannot write %s: %m", name.data);
    if (file)
        fclose(file);
    file = NULL;
    return DP_ERROR_SYSTEM;
}

dp_status dpi_trace_file_open(const char *path)
{
    pthread_mutex_lock(&lock);
    const dp_status status = file ? DP_OK : open_file(path);
    pthread_mutex_unlock(&lock);
    return status;
}

double dpi_trace_file_time(double seconds)
{
    return 1e6 * (seconds - opened_at);
}

void dpi_trace_file_write(json_t *events)
{
    pthread_mutex_lock(&lock);
    bool good = !has_failed;
    for (size_t i = 0; good && i < json_array_size(events); i++) {
        good = fputs(has_events ? ",\n" : "\n", file) >= 0 &&
               json_dumpf(json_array_get(events, i), file,
                          JSON_COMPACT | JSON_REAL_PRECISION(15)) == 0;
        has_events = true;
    }
    if (!has_failed && !(good && seal())) {
        dpi_log(DP_LOG_ERROR, "DEVPLUG_TRACE: cannot write %s, so the trace ends here: %m",
                name.data);
        has_failed = true;
    }
    pthread_mutex_unlock(&lock);
    json_decref(events);
}

json_t *dpi_trace_text(const char *text)
{
    json_t *string = json_string(text);
    char *plain = string ? NULL : strdup(text);
    for (char *at = plain; at && *at; at++)
        if (*at & 0x80)
            *at = '?';
    if (plain)
        string = json_string(plain);
    free(plain);
    return string;
}
