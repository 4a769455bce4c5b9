/* A plugin in host memory, named acme, with one operator of its own: acme.noise adds random numbers
 * to x. $ACME_FLAW spoils the operator's definition, its kernel or the device. With
 * $ACME_BY_DTYPE, the optional `dtype` is the dtype of the call. $ACME_NAME, $ACME_ARGUMENT and
 * $ACME_CASE rename the operator, its output and its case. */
#include <devplug/numeric.h>
#include <devplug/plugin.h>

#include <stdlib.h>

enum { X, SEED, DTYPE, OUT, ARG_COUNT };

const dp_host *dp_plugin_host;

static int has_flaw(const char *name)
{
    const char *flaw = getenv("ACME_FLAW");
    return flaw && strcmp(flaw, name) == 0;
}

static dp_status infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    outputs[OUT] = dp_tensor_make(NULL, x->dtype, x->rank, x->shape);
    return x->rank == 1 ? DP_OK : dp_fail(DP_ERROR_INVALID_ARGUMENT, "x must be a vector");
}

static dp_status add_noise(const dp_call *call, uint64_t multiplier, int64_t left_out)
{
    const dp_tensor *x = dp_call_tensor(call, X);
    const dp_tensor *out = dp_call_tensor(call, OUT);
    uint64_t state = (uint64_t)call->args[SEED].as.integer;
    for (int64_t i = 0; i < x->shape[0] - left_out; i++) {
        state = state * multiplier + 1;
        dp_store(DP_F32, out->data, i * out->strides[0],
                 dp_load(DP_F32, x->data, i * x->strides[0]) + (double)(state % 101));
    }
    return DP_OK;
}

static dp_status reference(const dp_call *call)
{
    return add_noise(call, 69069, 0);
}

static dp_status run(const dp_call *call)
{
    return add_noise(call, has_flaw("other-bits") ? 1103515245 : 69069, has_flaw("short"));
}

static const dp_dtype dtypes[] = {DP_F32, 0};

static dp_status list_kernels(void *context, const dp_kernel **out_kernels, uint32_t *out_count)
{
    static dp_kernel kernel = {.size = sizeof kernel,
                               .arg_count = ARG_COUNT,
                               .op = "acme.noise",
                               .dtypes = dtypes,
                               .run = run};
    (void)context;
    kernel.deviations = getenv("ACME_OWN_BITS") ? DP_DEVIATION_OWN_RANDOM_BITS : 0;
    *out_kernels = &kernel;
    *out_count = 1;
    return DP_OK;
}

static dp_status count_one(int32_t *out_count)
{
    *out_count = 1;
    return DP_OK;
}

static dp_status open_nothing(int32_t index, void **out_context)
{
    (void)index;
    *out_context = NULL;
    return DP_OK;
}

static void close_nothing(void *context)
{
    (void)context;
    if (has_flaw("close"))
        abort();
}

static dp_status take(void *context, uint64_t bytes, void **out_memory)
{
    (void)context;
    return (*out_memory = malloc(bytes)) ? DP_OK : dp_fail(DP_ERROR_OUT_OF_MEMORY, "it is full");
}

static dp_status give_back(void *context, void *memory)
{
    (void)context;
    free(memory);
    return DP_OK;
}

static dp_status move(void *context, void *stream, void *target, const void *source, uint64_t bytes,
                      uint32_t direction)
{
    (void)context, (void)stream, (void)direction;
    memmove(target, source, bytes);
    return DP_OK;
}

static dp_op_def define_noise(void)
{
    static dp_arg_def args[] = {
        [X] = {sizeof(dp_arg_def), DP_VALUE_TENSOR, .name = "x"},
        [SEED] = {sizeof(dp_arg_def), DP_VALUE_INT, .name = "seed"},
        [DTYPE] = {sizeof(dp_arg_def), DP_VALUE_DTYPE, DP_ARG_OPTIONAL, .name = "dtype"},
        [OUT] = {sizeof(dp_arg_def), DP_VALUE_TENSOR, DP_ARG_OUTPUT, .name = "out"},
    };
    static dp_op_case sound = {sizeof sound, 0, "it's <small> & \"odd\"", "x=[67] seed=7"};
    static const dp_op_case garbled = {sizeof garbled, 0, "garbled", "x=[67] sead=7"};
    const char *name = getenv("ACME_NAME");
    if (getenv("ACME_ARGUMENT"))
        args[OUT].name = getenv("ACME_ARGUMENT");
    if (getenv("ACME_CASE"))
        sound.name = getenv("ACME_CASE");
    args[DTYPE].default_value = has_flaw("no-default") ? dp_none() : dp_dtype_value(DP_F32);
    return (dp_op_def){.size = sizeof(dp_op_def),
                       .name = name ? name : "acme.noise",
                       .dtype_arg = getenv("ACME_BY_DTYPE") ? DTYPE : X,
                       .dtypes = dtypes,
                       .args = args,
                       .arg_count = has_flaw("no-output") ? OUT : ARG_COUNT,
                       .cases = has_flaw("garbled-case") ? &garbled : &sound,
                       .case_count = !has_flaw("no-cases"),
                       .infer = has_flaw("no-infer") ? NULL : infer,
                       .reference = has_flaw("no-reference") ? NULL : reference};
}

const dp_plugin *dp_plugin_entry(const dp_host *host)
{
    static dp_op_def noise;
    static const dp_op_def *ops[] = {&noise, NULL, NULL};
    static const dp_plugin plugin = {.size = sizeof plugin,
                                     .abi_major = DP_ABI_MAJOR,
                                     .abi_minor = DP_ABI_MINOR,
                                     .device_count = count_one,
                                     .device_open = open_nothing,
                                     .device_close = close_nothing,
                                     .alloc = take,
                                     .free = give_back,
                                     .copy = move,
                                     .device_kernels = list_kernels,
                                     .ops = ops};
    dp_plugin_host = host;
    noise = define_noise();
    ops[1] = has_flaw("duplicate") ? &noise : NULL;
    return &plugin;
}
