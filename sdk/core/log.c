/* The log: its level from DEVPLUG_LOG, and its way to stderr or to the host program. */
#include "error.h"

#include "support/printable.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

static const char *const level_names[] = {"error", "warn", "info", "debug"};

static pthread_once_t once = PTHREAD_ONCE_INIT;
/* Recursive, because a handler may call exit, which logs. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static _Atomic dp_log_level threshold = DP_LOG_WARN;
static dp_log_handler host_handler;
static void *host_user;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

/* A forked child has one thread, and the one that held the lock may not be it. */
static void renew_lock(void)
{
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

static void write_line(dp_log_level level, const char *raw)
{
    static const char spaces[] = "\n\t";
    char line[DPI_TEXT_BYTES];
    printable_copy(line, sizeof line, raw, spaces);
    for (char *at = line; (at = strpbrk(at, spaces));)
        *at = ' ';
    take_lock();
    if (host_handler)
        host_handler(host_user, level, line);
    else
        fprintf(stderr, "devplug: %s: %s\n", level_names[level], line);
    drop_lock();
}

static void read_setting(void)
{
    pthread_atfork(NULL, NULL, renew_lock);
    const char *setting = secure_getenv("DEVPLUG_LOG");
    if (!setting || !*setting)
        return;
    for (dp_log_level level = DP_LOG_ERROR; level <= DP_LOG_DEBUG; level++) {
        if (strcasecmp(setting, level_names[level]) == 0) {
            threshold = level;
            return;
        }
    }
    char line[160];
    snprintf(line, sizeof line, "DEVPLUG_LOG is \"%.40s\"; it takes error, warn, info or debug",
             setting);
    write_line(DP_LOG_WARN, line);
}

bool dpi_log_enabled(dp_log_level level)
{
    pthread_once(&once, read_setting);
    return level >= DP_LOG_ERROR && level <= DP_LOG_DEBUG && level <= threshold;
}

void dpi_log(dp_log_level level, const char *format, ...)
{
    if (!dpi_log_enabled(level))
        return;
    char line[DPI_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    write_line(level, line);
}

void dp_log_set_handler(dp_log_handler handler, void *user)
{
    take_lock();
    host_handler = handler;
    host_user = user;
    drop_lock();
}

void dp_log_set_level(dp_log_level level)
{
    pthread_once(&once, read_setting);
    threshold = level;
}

void dpi_log_at_exit(void)
{
    dp_log_set_handler(NULL, NULL);
}
