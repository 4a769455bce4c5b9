/* The card's kernels: each operator's reference, run later on the card's side of its memory. matmul
 * also asks for scratch memory, and packs b by storing it backwards. */
#include "discrete.h"
#include "faults.h"

#include "core/builtins.h"

#include <math.h>
#include <stdlib.h>

enum { MATMUL_SCRATCH_BYTES = 1000 };

typedef struct kernel_job {
    const dp_op_def *def;
    dp_call call;
    dp_value args[DP_MAX_ARGS];
    dp_tensor tensors[DP_MAX_ARGS];
    int64_t lists[DP_MAX_ARGS][MOST_LIST_ITEMS];
} kernel_job;

static void roughen(const dp_tensor *out)
{
    for (int64_t i = 0; out->dtype == DP_F32 && i < dp_tensor_count(out); i++) {
        float *value = (float *)out->data + dp_tensor_offset(out, i);
        *value = isnormal(*value) ? nextafterf(*value, 0) : *value;
    }
}

static void run_job(void *payload)
{
    kernel_job *job = payload;
    if (discrete_control.halted)
        return;
    for (uint32_t i = 0; i < job->def->arg_count; i++) {
        if (job->args[i].kind == DP_VALUE_TENSOR)
            job->args[i].as.tensor = &job->tensors[i];
        if (job->args[i].kind == DP_VALUE_INTS)
            job->args[i].as.integers = job->lists[i];
    }
    job->call.args = job->args;
    if (compute(job->def, &job->call) != DP_OK)
        abort();
    if (job->def->number == DP_OP_DIVIDE && ((const card *)job->call.context)->rough_divide)
        roughen(&job->tensors[DP_DIVIDE_OUT]);
}

static dp_tensor strided_view(const dp_tensor *tensor)
{
    if (tensor->layout != DISCRETE_PACKED)
        return *tensor;
    dp_tensor view = dp_tensor_make(tensor->data, tensor->dtype, tensor->rank, tensor->shape);
    view.data = (char *)view.data + dp_tensor_bytes(&view) - dp_dtype_bytes(view.dtype);
    for (int32_t axis = 0; axis < view.rank; axis++)
        view.strides[axis] *= -1;
    return view;
}

static dp_status launch(const dp_call *call, const dp_op_def *def, const dp_value *args)
{
    kernel_job job = {.def = def, .call = *call};
    for (uint32_t i = 0; i < def->arg_count; i++) {
        job.args[i] = args[i];
        if (args[i].kind == DP_VALUE_INTS && args[i].count > MOST_LIST_ITEMS)
            return dp_fail(DP_ERROR_UNSUPPORTED, "DISCRETE_ERROR_LIST_TOO_LONG");
        for (uint32_t item = 0; args[i].kind == DP_VALUE_INTS && item < args[i].count; item++)
            job.lists[i][item] = args[i].as.integers[item];
        if (args[i].kind != DP_VALUE_TENSOR || !args[i].as.tensor)
            continue;
        dp_tensor *view = &job.tensors[i];
        *view = strided_view(args[i].as.tensor);
        int64_t begin = 0;
        int64_t end = 0;
        dp_tensor_span(view, &begin, &end);
        const dp_status status = card_translate(call->context, view->data, begin, end, &view->data);
        if (status != DP_OK)
            return status;
    }
    journal(def->name);
    return queue_push(call->stream, run_job, &job, sizeof job);
}

static dp_status run(const dp_call *call)
{
    if (call->op == DP_OP_MATMUL)
        discrete_control.last_scratch = call->scratch;
    const dp_status status = pass_gate("dp_kernel.run");
    return status == DP_OK ? launch(call, call->kernel_data, call->args) : status;
}

static const char *accepts(const dp_call *call)
{
    const card *owner = call->context;
    const dp_op_def *def = call->kernel_data;
    for (uint32_t i = DP_MATMUL_BIAS; call->op == DP_OP_MATMUL && i < DP_MATMUL_OUT; i++)
        if (owner->primitives_only && call->args[i].as.integer)
            return "it takes only the bare product";
    if (!owner->contiguous_only || call->op == DP_OP_COPY)
        return NULL;
    for (uint32_t i = 0; i < def->arg_count; i++) {
        const dp_tensor *tensor = call->args[i].as.tensor;
        if (call->args[i].kind == DP_VALUE_TENSOR && tensor->layout == 0 &&
            (!dp_tensor_is_contiguous(tensor) || (uintptr_t)tensor->data % 16 != 0))
            return "it needs contiguous, aligned tensors";
    }
    return NULL;
}

static dp_status prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes)
{
    const dp_status status = pass_gate("dp_kernel.prepare");
    if (status != DP_OK)
        return status;
    *out_plan = malloc(1);
    if (!*out_plan)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no memory for a plan");
    *out_scratch_bytes = call->op == DP_OP_MATMUL ? MATMUL_SCRATCH_BYTES : 0;
    discrete_control.plans_made++;
    discrete_control.live_plans++;
    return DP_OK;
}

static void release(void *context, void *plan)
{
    (void)context;
    discrete_control.live_plans--;
    free(plan);
}

static uint64_t pack_size(const dp_call *call, uint32_t index, dp_tensor *packed)
{
    const card *owner = call->context;
    if (owner->primitives_only || call->op != DP_OP_MATMUL || index != DP_MATMUL_B)
        return 0;
    packed->layout = DISCRETE_PACKED;
    return dp_tensor_bytes(packed);
}

static dp_status pack(const dp_call *call, uint32_t index, const dp_tensor *packed)
{
    const dp_value args[] = {call->args[index], dp_tensor_value(packed)};
    const dp_status status = pass_gate("dp_kernel.pack");
    return status == DP_OK ? launch(call, dp_builtins.defs[DP_OP_COPY - 1], args) : status;
}

static uint32_t declared_deviations(void)
{
    uint32_t deviations = 0;
    for (uint32_t bit = 1; dp_deviation_name(bit); bit <<= 1)
        if (setting_has("DISCRETE_DEVIATIONS", dp_deviation_name(bit)))
            deviations |= bit;
    return deviations;
}

/* Those of f32, i64 and bool that the operator takes. */
static const dp_dtype *three_dtypes(const dp_op_def *def)
{
    static const dp_dtype subsets[8][4] = {
        {0},       {DP_F32},          {DP_I64},          {DP_F32, DP_I64},
        {DP_BOOL}, {DP_F32, DP_BOOL}, {DP_I64, DP_BOOL}, {DP_F32, DP_I64, DP_BOOL}};
    int subset = 0;
    for (const dp_dtype *dtype = def->dtypes; *dtype; dtype++)
        subset |= (*dtype == DP_F32) | (*dtype == DP_I64) << 1 | (*dtype == DP_BOOL) << 2;
    return subsets[subset];
}

static const dp_dtype *dtypes_of(const dp_op_def *def)
{
    static const dp_dtype f32_only[] = {DP_F32, 0};
    if (def->number == DP_OP_COPY || def->number == DP_OP_CAST)
        return def->dtypes;
    if (setting_has("DISCRETE_TRAITS", "f32-only") && def->dtypes[0] == DP_F32)
        return f32_only;
    const dp_op op = def->number;
    const bool exact = op == DP_OP_UNIFORM || op == DP_OP_NORMAL || op == DP_OP_SORT ||
                       op == DP_OP_TAKE_ALONG_AXIS || op == DP_OP_INDEX_PUT;
    return setting_has("DISCRETE_TRAITS", "few-dtypes") && !exact ? three_dtypes(def) : def->dtypes;
}

dp_status card_kernels(void *context, const dp_kernel **out_kernels, uint32_t *out_count)
{
    card *owner = context;
    owner->kernels = calloc(dp_builtins.count + 1, sizeof *owner->kernels);
    if (!owner->kernels)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no memory for kernels");
    for (uint32_t i = 0; i <= dp_builtins.count; i++) {
        const dp_op_def *def = i < dp_builtins.count ? dp_builtins.defs[i] : &polynomial_def;
        if (getenv("DISCRETE_OPS") && !setting_has("DISCRETE_OPS", def->name))
            continue;
        if (owner->primitives_only && !(def->flags & DP_OP_PRIMITIVE))
            continue;
        const bool old =
            setting_has("DISCRETE_TRAITS", "old-layer-norm") && def->number == DP_OP_LAYER_NORM;
        owner->kernels[owner->kernel_count++] = (dp_kernel){
            .size = sizeof(dp_kernel),
            .arg_count = old ? DP_LAYER_NORM_MEAN : def->arg_count,
            .op = def->name,
            .dtypes = dtypes_of(def),
            .data = def,
            .accepts = accepts,
            .run = run,
            .prepare = prepare,
            .release = release,
            .packed_args = def->number == DP_OP_MATMUL ? 1U << DP_MATMUL_B : 0,
            .deviations = declared_deviations(),
            .pack_size = pack_size,
            .pack = pack,
            .scalar_args = setting_has("DISCRETE_TRAITS", "no-scalars") ? 0 : UINT32_MAX};
    }
    *out_kernels = owner->kernels;
    *out_count = owner->kernel_count;
    return DP_OK;
}
