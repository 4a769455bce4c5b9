#include "conv/onednn_steps.h"
#include "conv/dnnl.h"
#include "matmul/onednn.h"

#include <pthread.h>

static cpu_dnnl_functions dnnl;

static void find_functions(void)
{
    const int version = cpu_onednn_function("dnnl_memory_desc_destroy") ? 3 : 2;
    bool complete = true;
#define FIND(only, result, name, ...)                                                              \
    dnnl.name = cpu_onednn_function("dnnl_" #name);                                                \
    complete &= dnnl.name || ((only) != 0 && (only) != version);
    FUNCTIONS(FIND)
    dnnl.version = complete ? version : 0;
}

typedef struct {
    void *handle;
    int64_t storage[TENSOR_WORDS];
} description;

/* What the making of the steps needs only meanwhile. */
typedef struct {
    void *engine, *attributes;
    description x, weight, out, own_weight;
    int64_t strides[MAX_DIMS], gaps[MAX_DIMS], before[MAX_DIMS], after[MAX_DIMS];
} workbench;

/* Without strides, oneDNN chooses the form. */
static int describe(description *made, int rank, const int64_t *shape, const int64_t *strides,
                    dp_dtype dtype)
{
    const int type = dtype == DP_F32 ? TYPE_F32 : TYPE_BF16;
    if (dnnl.version == 3)
        return strides
                   ? dnnl.memory_desc_create_with_strides(&made->handle, rank, shape, type, strides)
                   : dnnl.memory_desc_create_with_tag(&made->handle, rank, shape, type, ANY_FORMAT);
    made->handle = made->storage;
    return strides ? dnnl.memory_desc_init_by_strides(made->handle, rank, shape, type, strides)
                   : dnnl.memory_desc_init_by_tag(made->handle, rank, shape, type, ANY_FORMAT);
}

/* Groups are an axis of their own, and spatial axes before `first` are left out. */
static int describe_tensor(description *made, const dp_tensor *tensor, int64_t groups, int first,
                           bool strided, dp_dtype dtype)
{
    int64_t shape[MAX_DIMS] = {groups},
            strides[MAX_DIMS] = {tensor->shape[0] / groups * tensor->strides[0]};
    int rank = groups > 1;
    for (int axis = 0; axis < CONV_RANK; axis++) {
        if (axis >= SPACE && axis < SPACE + first)
            continue;
        shape[rank] = tensor->shape[axis] / (axis == 0 ? groups : 1);
        strides[rank++] = tensor->strides[axis];
    }
    return describe(made, rank, shape, strided ? strides : NULL, dtype);
}

static int describe_conv(workbench *bench, const cpu_conv *conv, cpu_conv_pass pass)
{
    const int first =
        conv->x.shape[SPACE] * conv->out.shape[SPACE] * conv->weight.shape[SPACE] == 1 &&
        conv->padding[0] == 0;
    for (int axis = first; axis < SPACE_AXES; axis++) {
        const int64_t last = cpu_tap_place(conv, axis, conv->out.shape[SPACE + axis] - 1,
                                           conv->weight.shape[SPACE + axis] - 1);
        bench->strides[axis - first] = conv->stride[axis];
        bench->gaps[axis - first] = conv->dilation[axis] - 1;
        bench->before[axis - first] = conv->padding[axis];
        bench->after[axis - first] = cpu_max(last + 1 - conv->x.shape[SPACE + axis], 0);
    }
    const dp_tensor x = cpu_view_channels_last(&conv->x, NULL);
    const dp_tensor out = cpu_view_channels_last(&conv->out, NULL);
    const dp_dtype dtype = x.dtype;
    int status = describe_tensor(&bench->x, &x, 1, first, true, pass == WRITES_X ? DP_F32 : dtype);
    if (status == 0)
        status =
            describe_tensor(&bench->out, &out, 1, first, true, pass == WRITES_OUT ? DP_F32 : dtype);
    if (status == 0)
        status = describe_tensor(&bench->weight, &conv->weight, conv->groups, first, false,
                                 pass == WRITES_WEIGHT ? DP_F32 : dtype);
    if (status == 0)
        status =
            describe_tensor(&bench->own_weight, &conv->weight, conv->groups, first, true, dtype);
    return status;
}

#define GEOMETRY_OF(bench) (bench)->strides, (bench)->gaps, (bench)->before, (bench)->after

static int choose_in_version_2(const workbench *bench, cpu_conv_pass pass, void **out_descriptor)
{
    void *x = bench->x.handle, *weight = bench->weight.handle, *out = bench->out.handle;
    int64_t operation[OPERATION_WORDS];
    int status;
    if (pass == WRITES_OUT)
        status = dnnl.dilated_convolution_forward_desc_init(operation, INFERENCE, DIRECT, x, weight,
                                                            NULL, out, GEOMETRY_OF(bench));
    else if (pass == WRITES_X)
        status = dnnl.dilated_convolution_backward_data_desc_init(operation, DIRECT, x, weight, out,
                                                                  GEOMETRY_OF(bench));
    else
        status = dnnl.dilated_convolution_backward_weights_desc_init(operation, DIRECT, x, weight,
                                                                     NULL, out, GEOMETRY_OF(bench));
    return status != 0 ? status
                       : dnnl.primitive_desc_create(out_descriptor, operation, bench->attributes,
                                                    bench->engine, NULL);
}

static int choose_in_version_3(const workbench *bench, cpu_conv_pass pass, void **out_descriptor)
{
    void *x = bench->x.handle, *weight = bench->weight.handle, *out = bench->out.handle;
    if (pass == WRITES_OUT)
        return dnnl.convolution_forward_primitive_desc_create(
            out_descriptor, bench->engine, INFERENCE, DIRECT, x, weight, NULL, out,
            GEOMETRY_OF(bench), bench->attributes);
    if (pass == WRITES_X)
        return dnnl.convolution_backward_data_primitive_desc_create(
            out_descriptor, bench->engine, DIRECT, x, weight, out, GEOMETRY_OF(bench), NULL,
            bench->attributes);
    return dnnl.convolution_backward_weights_primitive_desc_create(
        out_descriptor, bench->engine, DIRECT, x, weight, NULL, out, GEOMETRY_OF(bench), NULL,
        bench->attributes);
}

/* NULL, which has size 0, for an argument that the primitive does not take. */
static const void *form_of(const cpu_primitive *primitive, int number)
{
    const void *form = NULL;
    return dnnl.primitive_desc_query(primitive->descriptor, QUERY_ARGUMENT, number, &form) == 0
               ? form
               : NULL;
}

static int complete(cpu_primitive *primitive, void *engine)
{
    primitive->engine = engine;
    primitive->scratch_bytes = (int64_t)dnnl.memory_desc_get_size(form_of(primitive, ARG_SCRATCH));
    return dnnl.primitive_create(&primitive->primitive, primitive->descriptor);
}

static int weight_argument(cpu_conv_pass pass)
{
    return ARG_WEIGHT + (pass == WRITES_WEIGHT ? ARG_GRADIENT : 0);
}

static int make_primitives(const workbench *bench, cpu_onednn_steps *steps)
{
    void **descriptor = &steps->convolution.descriptor;
    int status = dnnl.version == 2 ? choose_in_version_2(bench, steps->pass, descriptor)
                                   : choose_in_version_3(bench, steps->pass, descriptor);
    if (status == 0)
        status = dnnl.primitive_desc_query(*descriptor, QUERY_METHOD, 0, &steps->method);
    if (status == 0)
        status = complete(&steps->convolution, bench->engine);
    if (status != 0)
        return status;
    const void *chosen = form_of(&steps->convolution, weight_argument(steps->pass));
    const void *own = bench->own_weight.handle;
    const bool back = steps->pass == WRITES_WEIGHT;
    steps->weight_bytes = (int64_t)dnnl.memory_desc_get_size(chosen);
    status = dnnl.reorder_primitive_desc_create(&steps->reorder.descriptor, back ? chosen : own,
                                                bench->engine, back ? own : chosen, bench->engine,
                                                bench->attributes);
    return status == 0 ? complete(&steps->reorder, bench->engine) : status;
}

int cpu_onednn_make_steps(const cpu_conv *conv, cpu_conv_pass pass, cpu_onednn_steps *out_steps)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_functions);
    *out_steps = (cpu_onednn_steps){.pass = pass};
    if (dnnl.version == 0)
        return UNIMPLEMENTED;
    const int threads = cpu_onednn_set_threads(1);
    workbench bench = {0};
    int status = dnnl.engine_create(&bench.engine, CPU_ENGINE, 0);
    out_steps->convolution.engine = bench.engine;
    if (status == 0)
        status = dnnl.primitive_attr_create(&bench.attributes);
    if (status == 0)
        status = dnnl.primitive_attr_set_scratchpad_mode(bench.attributes, USER_SCRATCH);
    /* The environment could otherwise let it round f32 to bf16 or TF32. */
    if (status == 0)
        status = dnnl.primitive_attr_set_fpmath_mode(bench.attributes, STRICT_MATH);
    if (status == 0)
        status = describe_conv(&bench, conv, pass);
    if (status == 0)
        status = make_primitives(&bench, out_steps);
    void *handles[] = {bench.x.handle, bench.weight.handle, bench.out.handle,
                       bench.own_weight.handle};
    for (size_t i = 0; i < DP_COUNT_OF(handles) && dnnl.version == 3; i++)
        dnnl.memory_desc_destroy(handles[i]);
    dnnl.primitive_attr_destroy(bench.attributes);
    cpu_onednn_set_threads(threads);
    return status;
}

void cpu_onednn_drop_steps(const cpu_onednn_steps *steps)
{
    if (!steps->convolution.engine)
        return;
    dnnl.primitive_destroy(steps->reorder.primitive);
    dnnl.primitive_destroy(steps->convolution.primitive);
    dnnl.primitive_desc_destroy(steps->reorder.descriptor);
    dnnl.primitive_desc_destroy(steps->convolution.descriptor);
    dnnl.engine_destroy(steps->convolution.engine);
}

/* The arguments arrive with addresses, which become oneDNN's objects. The last is the scratch. */
static int execute(const cpu_primitive *primitive, cpu_dnnl_argument *arguments, int count)
{
    const int threads = cpu_onednn_set_threads(1);
    void *stream = NULL;
    int status = dnnl.stream_create(&stream, primitive->engine, IN_ORDER), made = 0;
    count -= primitive->scratch_bytes == 0;
    for (cpu_dnnl_argument *next = arguments; made < count && status == 0; next++) {
        status = dnnl.memory_create(&next->memory, form_of(primitive, next->number),
                                    primitive->engine, next->memory);
        made += status == 0;
    }
    if (status == 0)
        status = dnnl.primitive_execute(primitive->primitive, stream, count, arguments);
    while (made > 0)
        dnnl.memory_destroy(arguments[--made].memory);
    dnnl.stream_destroy(stream);
    cpu_onednn_set_threads(threads);
    return status;
}

int cpu_onednn_convolve(const cpu_onednn_steps *steps, void *x, void *weight, void *out,
                        void *scratch)
{
    cpu_dnnl_argument arguments[] = {
        {ARG_X + (steps->pass == WRITES_X ? ARG_GRADIENT : 0), x},
        {weight_argument(steps->pass), weight},
        {ARG_OUT + (steps->pass == WRITES_OUT ? 0 : ARG_GRADIENT), out},
        {ARG_SCRATCH, scratch}};
    return execute(&steps->convolution, arguments, DP_COUNT_OF(arguments));
}

int cpu_onednn_reorder(const cpu_onednn_steps *steps, void *target, void *source, void *scratch)
{
    cpu_dnnl_argument arguments[] = {{ARG_X, source}, {ARG_OUT, target}, {ARG_SCRATCH, scratch}};
    return execute(&steps->reorder, arguments, DP_COUNT_OF(arguments));
}
