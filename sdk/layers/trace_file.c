#include "trace_file.h"

#include "core/util.h"
#include "support/printable.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static const char ending[] = "\n]\n";

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int file = -1;
static off_t length; /* up to the ending */
static dpi_text name;
static double opened_at;
static bool has_failed;
static bool is_forked;

static void leave_to_parent(void)
{
    pthread_mutex_init(&lock, NULL);
    is_forked |= file >= 0;
    if (file >= 0)
        close(file);
    file = -1;
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, leave_to_parent);
}

/* `text` closes with the ending, which the next text replaces. */
static bool append(const char *text, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t written = pwrite(file, text + done, bytes - done, length + (off_t)done);
        if (written < 0)
            return false;
        done += (size_t)written;
    }
    length += (off_t)(bytes - strlen(ending));
    return true;
}

/* Empties the file `name` and makes it this process's, unless another is tracing to it. */
static dp_status claim(bool *out_busy)
{
    static const char empty[] = "[\n]\n";
    struct stat existing;
    *out_busy = false;
    if (stat(name.data, &existing) == 0 && !S_ISREG(existing.st_mode))
        return dpi_invalid("DEVPLUG_TRACE: %s is not a regular file", name.data);
    file = open(name.data, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    length = 0;
    /* A file system without locks is written to all the same. */
    *out_busy = file >= 0 && flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (file >= 0 && !*out_busy && ftruncate(file, 0) == 0 && append(empty, strlen(empty)))
        return DP_OK;
    dpi_error_set("DEVPLUG_TRACE: cannot write %s: %m", name.data);
    if (file >= 0)
        close(file);
    file = -1;
    return DP_ERROR_SYSTEM;
}

static dp_status open_file(const char *path)
{
    const char *mark = strstr(path, "%p");
    dpi_text_clear(&name);
    if (mark)
        dpi_text_add(&name, "%.*s%d%s", (int)(mark - path), path, getpid(), mark + 2);
    else
        dpi_text_add(&name, "%s", path);
    opened_at = dpi_seconds();
    has_failed = false;
    bool busy = is_forked && !mark;
    const dp_status status = busy ? DP_OK : claim(&busy);
    if (!busy)
        return status;
    dpi_text_add(&name, ".%d", getpid());
    return claim(&busy);
}

dp_status dpi_trace_file_open(const char *path)
{
    pthread_mutex_lock(&lock);
    const dp_status status = file >= 0 ? DP_OK : open_file(path);
    pthread_mutex_unlock(&lock);
    return status;
}

double dpi_trace_file_time(double seconds)
{
    return 1e6 * (seconds - opened_at);
}

/* In one write, so that a crash in another thread does not leave half an event. */
static bool append_events(const json_t *events)
{
    char *text = NULL;
    size_t bytes = 0;
    FILE *buffer = open_memstream(&text, &bytes);
    if (!buffer)
        return false;
    bool good = true;
    for (size_t i = 0; good && i < json_array_size(events); i++)
        good = fputs(length > 1 || i > 0 ? ",\n" : "\n", buffer) >= 0 &&
               json_dumpf(json_array_get(events, i), buffer,
                          JSON_COMPACT | JSON_REAL_PRECISION(15)) == 0;
    good = good && fputs(ending, buffer) >= 0;
    good = fclose(buffer) == 0 && good && append(text, bytes);
    free(text);
    return good;
}

void dpi_trace_file_write(json_t *events)
{
    pthread_mutex_lock(&lock);
    const bool fails = !has_failed && json_array_size(events) > 0 && !append_events(events);
    const int cause = errno;
    has_failed |= fails;
    const bool broken = fails && (ftruncate(file, length) != 0 || !append(ending, strlen(ending)));
    pthread_mutex_unlock(&lock);
    errno = cause;
    if (fails)
        dpi_log(DP_LOG_ERROR, "DEVPLUG_TRACE: cannot write %s, so the trace ends here%s: %m",
                name.data, broken ? ", as invalid JSON" : "");
    json_decref(events);
}

json_t *dpi_trace_text(const char *text)
{
    char printable[DPI_TEXT_BYTES];
    printable_copy(printable, sizeof printable, text, "");
    return json_string(printable);
}
