/* A plugin with two devices in host memory and one fault that is chosen when it is
 * compiled: -DFAULT=FAULT_CRASH and so on. Each time that it is loaded or entered, it adds a line
 * to the file $BROKEN_PLUGIN_MARK. */
#include <devplug/op_ids.h>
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
#define FAULT_UNRULY_KERNELS 12 /* the same, with kernels that decline or fail in such strings */
#define FAULT_TWIN 13           /* works, and has the globals of FAULT_NONE with other values */

#ifndef FAULT
#define FAULT FAULT_NONE
#endif

#define IS_UNRULY (FAULT == FAULT_UNRULY || FAULT == FAULT_UNRULY_KERNELS)

#if FAULT == FAULT_NEWER_ABI
#undef DP_ABI_MAJOR
#define DP_ABI_MAJOR 2
#endif

void function_that_nobody_defines(void);

/* Exported, as a plugin's globals are unless its author hides them. */
const char *model = FAULT == FAULT_TWIN ? "Twin T2" : "Acme N1";
const char *model_name(void);

const char *model_name(void)
{
    return model;
}

/* By default an escape sequence, a bell, DEL, a new line, CSI as UTF-8, a stray byte, a surrogate
 * and an accent. */
static const char *unruly_text(void)
{
    const char *text = getenv("BROKEN_PLUGIN_TEXT");
    return text ? text : "a\033[31m\a\177\n\302\233\377\355\240\200caf\303\251";
}

static void crash(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    raise(SIGSEGV);
}

static void mark(const char *line)
{
    const char *path = getenv("BROKEN_PLUGIN_MARK");
    FILE *file = path ? fopen(path, "a") : NULL;
    if (file && (fputs(line, file) < 0 || fclose(file) != 0))
        abort();
}

__attribute__((constructor)) static void load(void)
{
    mark("loaded\n");
    if (FAULT == FAULT_CRASH_LOADING)
        crash();
    if (IS_UNRULY) {
        puts("a banner, flushed at once");
        fflush(stdout);
        puts("a banner, left in the buffer");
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
        return dp_fail(DP_ERROR_DEVICE, "card %d is on fire: %s", index, unruly_text());
    if (IS_UNRULY)
        dp_log(DP_LOG_WARN, "%s", unruly_text());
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
                    dp_string(IS_UNRULY ? unruly_text() : model_name()));
    dp_set_property(properties, DP_PROPERTY_MEMORY_BYTES, dp_int(INT64_C(6) << 30));
    dp_set_property(properties, "driver_version", dp_string("7.8.9"));
    dp_set_property(properties, "clock_ghz", dp_float(IS_UNRULY ? NAN : 1.5));
    if (IS_UNRULY)
        dp_set_property(properties, unruly_text(), dp_bool(1));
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

static const char *decline(const dp_call *call)
{
    (void)call;
    return unruly_text();
}

static dp_status fail(const dp_call *call)
{
    (void)call;
    return dp_fail(DP_ERROR_DEVICE, "%s", unruly_text());
}

static dp_status idle(const dp_call *call)
{
    (void)call;
    return DP_OK;
}

static dp_status device_kernels(void *context, const dp_kernel **out_kernels, uint32_t *out_count)
{
    static const dp_dtype dtypes[] = {DP_F32, 0};
    static dp_kernel kernels[] = {
        {.op = "relu", .arg_count = DP_RELU_ARG_COUNT, .run = idle},
        {.op = "gelu", .arg_count = DP_GELU_ARG_COUNT, .run = fail},
        {.op = "softmax", .arg_count = DP_SOFTMAX_ARG_COUNT, .accepts = decline, .run = fail},
        {.op = "elementwise_chain",
         .arg_count = DP_ELEMENTWISE_CHAIN_ARG_COUNT,
         .accepts = decline,
         .run = fail},
    };
    (void)context;
    for (size_t i = 0; i < DP_COUNT_OF(kernels); i++) {
        kernels[i].size = sizeof *kernels;
        kernels[i].name = unruly_text();
        kernels[i].dtypes = dtypes;
    }
    *out_kernels = kernels;
    *out_count = FAULT == FAULT_UNRULY_KERNELS ? DP_COUNT_OF(kernels) : 0;
    return DP_OK;
}

#define dp_plugin_entry give_table
static const dp_plugin *give_table(const dp_host *host);
DP_PLUGIN(.device_count = device_count, .device_open = device_open, .device_close = device_close,
          .alloc = alloc, .free = release, .copy = FAULT == FAULT_NO_COPY ? NULL : copy,
          .device_describe = device_describe, .device_kernels = device_kernels)
#undef dp_plugin_entry

#if FAULT == FAULT_NO_ENTRY
#define dp_plugin_entry misnamed_entry
#endif

const dp_plugin *dp_plugin_entry(const dp_host *host)
{
    mark("entered\n");
    return give_table(host);
}
