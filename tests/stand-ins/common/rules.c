#include "rules.h"

#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef struct object {
    _Alignas(max_align_t) const char *kind;
} object;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *objects;
static atomic_bool lost;

void stand_in_forbid(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    fputs("stand-in: forbidden: ", stderr);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    va_end(values);
    abort();
}

int64_t stand_in_number(const char *name, int64_t fallback)
{
    char variable[64];
    snprintf(variable, sizeof variable, "STAND_IN_%s", name);
    const char *text = getenv(variable);
    if (!text || !*text)
        return fallback;
    char *end = NULL;
    const int64_t value = strtoll(text, &end, 0);
    if (*end || value < 0)
        stand_in_forbid("%s is '%s', which is no number", variable, text);
    return value;
}

uint32_t stand_in_injected(const char *function)
{
    static atomic_ulong calls;
    const char *wish = getenv("STAND_IN_FAIL");
    if (!wish || !*wish)
        return 0;
    const size_t length = strcspn(wish, ":");
    char *end = NULL;
    const unsigned long turn = wish[length] ? strtoul(wish + length + 1, &end, 0) : 0;
    const unsigned long error = turn && *end == ':' ? strtoul(end + 1, &end, 0) : 0;
    if (!error || *end)
        stand_in_forbid("STAND_IN_FAIL is '%s', not FUNCTION:CALL:ERROR", wish);
    if (strlen(function) != length || strncmp(function, wish, length) != 0 || ++calls != turn)
        return 0;
    fprintf(stderr, "stand-in: %s fails\n", function);
    return (uint32_t)error;
}

void stand_in_lose(const char *reason)
{
    fprintf(stderr, "stand-in: the device is lost: %s\n", reason);
    lost = true;
}

void stand_in_count_kernel(void)
{
    static atomic_int_fast64_t kernels;
    if (++kernels == stand_in_number("LOSE", 0))
        stand_in_lose("STAND_IN_LOSE says so");
}

bool stand_in_is_lost(void)
{
    return lost;
}

static int compare(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

void *stand_in_allocate(size_t bytes)
{
    void *memory = calloc(1, bytes ? bytes : 1);
    if (!memory)
        stand_in_forbid("the host has no memory for the stand-in");
    return memory;
}

void *stand_in_create(const char *kind, size_t bytes)
{
    object *made = stand_in_allocate(sizeof *made + bytes);
    made->kind = kind;
    pthread_mutex_lock(&lock);
    if (!tsearch(made + 1, &objects, compare))
        stand_in_forbid("the host has no memory for the stand-in");
    pthread_mutex_unlock(&lock);
    return made + 1;
}

bool stand_in_is(const char *kind, const void *handle)
{
    pthread_mutex_lock(&lock);
    const bool live =
        tfind(handle, &objects, compare) && strcmp(((const object *)handle - 1)->kind, kind) == 0;
    pthread_mutex_unlock(&lock);
    return live;
}

void *stand_in_check(const char *kind, const void *handle)
{
    if (!stand_in_is(kind, handle))
        stand_in_forbid("%p is no live %s", handle, kind);
    return (void *)handle;
}

void stand_in_destroy(const char *kind, void *handle)
{
    stand_in_check(kind, handle);
    pthread_mutex_lock(&lock);
    tdelete(handle, &objects, compare);
    pthread_mutex_unlock(&lock);
    free((object *)handle - 1);
}

static void report_leak(const void *node, VISIT visit, int depth)
{
    (void)depth;
    if (visit == postorder || visit == leaf)
        fprintf(stderr, "stand-in: leaked: %s\n", (*(const object *const *)node - 1)->kind);
}

__attribute__((destructor)) static void report_leaks(void)
{
    if (stand_in_number("LEAKS", 0))
        twalk(objects, report_leak);
}

double stand_in_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
