/* A plugin with two devices in host memory and no kernel, and one fault that is chosen when it is
 * compiled: -DFAULT=FAULT_CRASH and so on. Loading it creates the file $BROKEN_PLUGIN_MARK. */
#include <devplug/plugin.h>

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define FAULT_NONE 0
#define FAULT_CRASH 1
#define FAULT_CRASH_LOADING 2
#define FAULT_HANG 3
#define FAULT_EXIT 4
#define FAULT_NO_ENTRY 5
#define FAULT_UNRESOLVED 6
#define FAULT_NO_COPY 7
#define FAULT_NEWER_ABI 8
#define FAULT_NO_DRIVER 9
#define FAULT_OPEN_FAILS 10
#define FAULT_UNRULY 11 /* works, but prints while loading and has strings that are not text */

#ifndef FAULT
#define FAULT FAULT_NONE
#endif

#if FAULT == FAULT_NO_ENTRY
#define dp_plugin_entry misnamed_entry
#elif FAULT == FAULT_NEWER_ABI
#undef DP_ABI_MAJOR
#define DP_ABI_MAJOR 2
#endif

/* An escape sequence, a bell, DEL, a new line, CSI as UTF-8, a stray byte, a surrogate, an accent.
 */
#define UNRULY_TEXT "a\033[31m\a\177\n\302\233\377\355\240\200caf\303\251"

void function_that_nobody_defines(void);

static void crash(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    raise(SIGSEGV);
}

__attribute__((constructor)) static void load(void)
{
    const char *path = getenv("BROKEN_PLUGIN_MARK");
    FILE *mark = path ? fopen(path, "w") : NULL;
    if (mark)
        fclose(mark);
    if (FAULT == FAULT_CRASH_LOADING)
        crash();
    if (FAULT == FAULT_UNRULY) {
        puts("a banner, flushed at once");
        fflush(stdout);
        puts("a banner, flushed at exit");
    }
}

static dp_status device_count(int32_t *out_count)
{
    *out_count = 2;
    switch (FAULT) {
    case FAULT_CRASH:
        crash();
        break;
    case FAULT_HANG:
        for (;;)
            pause();
    case FAULT_EXIT:
        exit(42);
    case FAULT_NO_DRIVER:
        return dp_fail(DP_ERROR_NO_DEVICE, "libacme.so not found; install the Acme driver");
    default:
        break;
    }
    return DP_OK;
}

static dp_status device_open(int32_t index, void **out_context)
{
    static int context;
    *out_context = &context;
    if (FAULT == FAULT_OPEN_FAILS)
        return dp_fail(DP_ERROR_DEVICE, "card %d is on fire: %s", index, UNRULY_TEXT);
    if (FAULT == FAULT_UNRULY)
        dp_log(DP_LOG_WARN, "%s", UNRULY_TEXT);
    return DP_OK;
}

static void device_close(void *context)
{
    (void)context;
#if FAULT == FAULT_UNRESOLVED
    function_that_nobody_defines();
#endif
}

static dp_status device_describe(void *context, dp_properties *properties)
{
    (void)context;
    dp_set_property(properties, DP_PROPERTY_NAME,
                    dp_string(FAULT == FAULT_UNRULY ? UNRULY_TEXT : "Acme N1"));
    dp_set_property(properties, DP_PROPERTY_MEMORY_BYTES, dp_int(INT64_C(6) << 30));
    dp_set_property(properties, "driver_version", dp_string("7.8.9"));
    dp_set_property(properties, "clock_ghz", dp_float(FAULT == FAULT_UNRULY ? NAN : 1.5));
    if (FAULT == FAULT_UNRULY)
        dp_set_property(properties, UNRULY_TEXT, dp_bool(1));
    return DP_OK;
}

static dp_status alloc(void *context, uint64_t bytes, void **out_memory)
{
    (void)context;
    *out_memory = malloc(bytes);
    return *out_memory ? DP_OK : dp_fail(DP_ERROR_OUT_OF_MEMORY, "malloc failed");
}

static dp_status release(void *context, void *memory)
{
    (void)context;
    free(memory);
    return DP_OK;
}

static dp_status copy(void *context, void *stream, void *target, const void *source, uint64_t bytes,
                      uint32_t direction)
{
    (void)context, (void)stream, (void)direction;
    memcpy(target, source, bytes);
    return DP_OK;
}

DP_PLUGIN(.device_count = device_count, .device_open = device_open, .device_close = device_close,
          .alloc = alloc, .free = release, .copy = FAULT == FAULT_NO_COPY ? NULL : copy,
          .device_describe = device_describe)
