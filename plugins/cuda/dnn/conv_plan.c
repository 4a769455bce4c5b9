/* A call's plan: for each of its convolutions, cuDNN's plan between launches of our own. */
#include <stdlib.h>

#include "plan.h"
#include "staging.h"

enum { SCRATCH_ALIGNMENT = 256 };

typedef struct step {
    dnn_staging staging;
    void *shared; /* the device's; its scratch memory follows the staging's */
} step;

typedef struct conv_plan {
    step steps[DNN_MOST_CONVS];
    int count;
} conv_plan;

/* Whether an ending rounds once, and is worth asking cuDNN for. What it compiles for f32 is TF32.
 */
static int suits(const dnn_conv *conv, dnn_ending ending)
{
    const int is_f32 = dnn_conv_dtype(conv) == DP_F32;
    const int activates = conv->activation != DP_ACTIVATION_IDENTITY;
    const int is_smooth = conv->activation > DP_ACTIVATION_RELU6;
    const int adds = dnn_conv_has(conv, DNN_BIAS) || dnn_conv_has(conv, DNN_RESIDUAL);
    /* Its quick kernels for groups of one channel add nothing; the others take ten times as long.
     */
    if (conv->parts[DNN_WEIGHT].view.shape[1] == 1 && conv->parts[DNN_IMAGE].view.shape[1] > 1 &&
        (adds || activates))
        return ending == DNN_LEAVES_ALL;
    switch (ending) {
    case DNN_LEAVES_NOTHING:
        return conv->activation != DP_ACTIVATION_RELU6 && !(is_f32 && dnn_conv_is_compiled(conv));
    case DNN_LEAVES_ACTIVATION: /* a clamp gives the same after rounding as before */
        return activates && (is_f32 || !is_smooth);
    default:
        return activates || adds || !is_f32;
    }
}

static dp_status try_ending(const dp_call *call, const dnn_conv *conv, dnn_ending ending,
                            step *self, uint64_t *out_scratch_bytes)
{
    dnn_staging *staging = &self->staging;
    dnn_graph graph = {0};
    dp_status status = dnn_staging_make(call, conv, ending, staging);
    if (status == DP_OK) {
        dnn_conv_graph(&staging->conv, &graph);
        graph.allows_tf32 = dnn_conv_dtype(&staging->conv) != dnn_conv_dtype(conv);
        status = dnn_prepare(call, &graph, &self->shared, out_scratch_bytes);
    }
    if (status != DP_OK) {
        dnn_staging_release(call->context, staging);
        return status;
    }
    staging->scratch_bytes =
        (staging->scratch_bytes + SCRATCH_ALIGNMENT - 1) & -(uint64_t)SCRATCH_ALIGNMENT;
    *out_scratch_bytes += staging->scratch_bytes;
    return DP_OK;
}

static dp_status plan_step(const dp_call *call, const dnn_conv *conv, step *self,
                           uint64_t *out_scratch_bytes)
{
    dp_status status = DP_ERROR_UNSUPPORTED;
    for (dnn_ending ending = 0; ending < DNN_ENDINGS && status == DP_ERROR_UNSUPPORTED; ending++)
        if (suits(conv, ending))
            status = try_ending(call, conv, ending, self, out_scratch_bytes);
    return status;
}

dp_status dnn_conv_prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes)
{
    dnn_conv convs[DNN_MOST_CONVS];
    conv_plan *plan = calloc(1, sizeof *plan);
    if (!plan)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a plan");
    plan->count = dnn_conv_read(call, convs);
    uint64_t most_bytes = 0;
    for (int i = 0; i < plan->count; i++) {
        uint64_t bytes = 0;
        const dp_status status = plan_step(call, &convs[i], &plan->steps[i], &bytes);
        if (status != DP_OK) {
            dnn_conv_release(call->context, plan);
            return status;
        }
        most_bytes = bytes > most_bytes ? bytes : most_bytes;
    }
    *out_plan = plan;
    *out_scratch_bytes = most_bytes;
    return DP_OK;
}

void dnn_conv_release(void *context, void *plan)
{
    conv_plan *self = plan;
    for (int i = 0; i < self->count; i++)
        dnn_staging_release(context, &self->steps[i].staging);
    free(self);
}

static dp_status run_launches(const dp_call *call, void *launches)
{
    dp_call ours = *call;
    ours.plan = launches;
    return gpu_run(&ours);
}

static dp_status run_graph(const dp_call *call, const step *self)
{
    const dnn_conv *conv = &self->staging.conv;
    dp_tensor staged[DNN_PARTS];
    dp_value args[DNN_PARTS] = {0};
    for (dnn_part part = 0; part < DNN_PARTS; part++) {
        const dnn_operand *operand = &conv->parts[part];
        if (operand->source == GPU_SCRATCH) {
            staged[part].data = (char *)call->scratch + (uintptr_t)operand->view.data;
            args[part] = dp_tensor_value(&staged[part]);
        } else if (dnn_conv_has(conv, part)) {
            args[part] = call->args[operand->source];
        }
    }
    dp_call theirs = *call;
    theirs.args = args;
    theirs.scratch = (void *)((uintptr_t)call->scratch + self->staging.scratch_bytes);
    return dnn_run_plan(&theirs, self->shared);
}

static dp_status sum_bias(const dp_call *call)
{
    static const int64_t axes[] = {0, 2, 3};
    const dp_value args[DP_SUM_ARG_COUNT] = {[DP_SUM_X] = call->args[DP_CONV2D_BWD_DOUT],
                                             [DP_SUM_AXES] = dp_ints(axes, DP_COUNT_OF(axes)),
                                             [DP_SUM_OUT] = call->args[DP_CONV2D_BWD_DBIAS]};
    return dp_call_op(call, DP_OP_SUM, args, DP_COUNT_OF(args));
}

dp_status dnn_conv_run(const dp_call *call)
{
    const conv_plan *plan = call->plan;
    dp_status status = DP_OK;
    for (int i = 0; i < plan->count && status == DP_OK; i++) {
        const step *self = &plan->steps[i];
        status = run_launches(call, self->staging.before);
        if (status == DP_OK)
            status = run_graph(call, self);
        if (status == DP_OK)
            status = run_launches(call, self->staging.after);
    }
    if (status == DP_OK && call->op == DP_OP_CONV2D_BWD &&
        dp_call_tensor(call, DP_CONV2D_BWD_DBIAS))
        status = sum_bias(call);
    return status;
}
