/* The convolutions: brings their tensors into a layout that the kernels of conv/ read, chooses
 * between those and oneDNN, and packs constant weights. */
#include "conv/filters.h"
#include "conv/kernels.h"
#include "conv/read.h"
#include "kernels/kernels.h"
#include "matmul/matrices.h"

#include <stdlib.h>

/* A batch that may have to be copied goes in parts of this size. */
enum { PART_BYTES = 64 << 20 };

/* A call that has a plan has one of oneDNN's for each pass. */
static dp_status convolve(const cpu_conv *conv, cpu_conv_pass pass, cpu_conv_rooms *rooms)
{
    const cpu_onednn_plan *plans = conv->call->plan;
    if (plans && plans[pass].images > 0)
        return PER_ISA(cpu_convolve_onednn)(conv, &plans[pass], &rooms->threads);
    if (pass == WRITES_WEIGHT)
        return PER_ISA(cpu_weight_gradient)(conv, &rooms->threads);
    return pass == WRITES_X ? PER_ISA(cpu_convolve_transposed)(conv, rooms)
                            : PER_ISA(cpu_convolve)(conv, rooms);
}

static dp_status run_part(cpu_conv *conv, cpu_conv_pass pass, cpu_conv_rooms *rooms)
{
    dp_tensor *written = pass == WRITES_X ? &conv->x : &conv->out;
    const dp_tensor result = *written;
    const void *residual = conv->residual.data;
    dp_status status = cpu_join_channels(&rooms->residual, true, &conv->residual);
    if (conv->residual.data != residual && result.strides[CHANNEL] != 1)
        conv->out = conv->residual;
    if (status == DP_OK)
        status = cpu_join_channels(&rooms->x, pass != WRITES_X, &conv->x);
    if (status == DP_OK)
        status = cpu_join_channels(&rooms->out, pass != WRITES_OUT, &conv->out);
    if (status == DP_OK)
        status = convolve(conv, pass, rooms);
    if (status == DP_OK && pass != WRITES_WEIGHT)
        cpu_write_back(&result, written);
    return status;
}

/* If the batch goes as a whole, conv->out may be replaced with a copy that a later pass can read.
 */
static dp_status run_pass(cpu_conv *conv, cpu_conv_pass pass, cpu_conv_rooms *rooms)
{
    const int64_t images = conv->x.shape[IMAGE];
    const int64_t bytes =
        cpu_max((int64_t)dp_tensor_bytes(&conv->x), (int64_t)dp_tensor_bytes(&conv->out));
    if (bytes <= PART_BYTES || pass == WRITES_WEIGHT || conv->call->plan)
        return run_part(conv, pass, rooms);
    const int64_t count = cpu_divide_up(images, cpu_divide_up(bytes, PART_BYTES));
    dp_status status = DP_OK;
    for (int64_t first = 0; first < images && status == DP_OK; first += count) {
        cpu_conv part = *conv;
        part.x = cpu_view_images(&conv->x, first, count);
        part.out = cpu_view_images(&conv->out, first, count);
        if (conv->residual.data)
            part.residual = cpu_view_images(&conv->residual, first, count);
        status = run_part(&part, pass, rooms);
    }
    return status;
}

static dp_status sum_channels(const dp_call *call)
{
    static const int64_t axes[] = {0, 2, 3};
    const dp_value args[] = {[DP_SUM_X] = call->args[DP_CONV2D_BWD_DOUT],
                             [DP_SUM_AXES] = dp_ints(axes, DP_COUNT_OF(axes)),
                             [DP_SUM_KEEPDIMS] = dp_bool(false),
                             [DP_SUM_OUT] = call->args[DP_CONV2D_BWD_DBIAS]};
    return dp_call_op(call, DP_OP_SUM, args, DP_COUNT_OF(args));
}

static dp_status run(const dp_call *call)
{
    const cpu_room empty = {.call = call};
    cpu_conv_rooms rooms = {empty, empty, empty, empty, empty};
    dp_tensor out = {0};
    for (cpu_conv_pass pass = WRITES_OUT; pass < CONV_PASSES; pass++) {
        if (!cpu_has_pass(call, pass))
            continue;
        cpu_conv conv = cpu_read_conv(call, pass);
        if (out.data)
            conv.out = out;
        const dp_status status = run_pass(&conv, pass, &rooms);
        if (status != DP_OK)
            return status;
        out = conv.out;
    }
    const bool dbias = call->op == DP_OP_CONV2D_BWD && dp_call_tensor(call, DP_CONV2D_BWD_DBIAS);
    return dbias ? sum_channels(call) : DP_OK;
}

static const char *onednn_declines(const dp_call *call, cpu_conv_pass pass)
{
    if (!cpu_has_pass(call, pass))
        return "nothing is convolved";
    const cpu_conv conv = cpu_read_conv(call, pass);
    return cpu_onednn_declines(&conv, pass);
}

/* One of two gradients is enough. */
static const char *accepts_onednn(const dp_call *call)
{
    const char *reason = onednn_declines(call, WRITES_OUT);
    for (cpu_conv_pass pass = WRITES_X; reason && pass < CONV_PASSES; pass++)
        if (cpu_has_pass(call, pass))
            reason = onednn_declines(call, pass);
    return reason;
}

static void release_onednn(void *context, void *plan)
{
    (void)context;
    for (int pass = 0; pass < CONV_PASSES; pass++)
        cpu_onednn_drop_steps(&((cpu_onednn_plan *)plan)[pass].steps);
    free(plan);
}

static dp_status prepare_onednn(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes)
{
    (void)out_scratch_bytes;
    cpu_onednn_plan *plans = calloc(CONV_PASSES, sizeof *plans);
    if (!plans)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no memory for a plan");
    dp_status status = DP_ERROR_UNSUPPORTED;
    for (cpu_conv_pass pass = WRITES_OUT; pass < CONV_PASSES; pass++) {
        if (onednn_declines(call, pass))
            continue;
        const cpu_conv conv = cpu_read_conv(call, pass);
        if (cpu_plan_onednn(&conv, pass, &plans[pass]) == DP_OK)
            status = DP_OK;
    }
    if (status == DP_OK)
        *out_plan = plans;
    else
        free(plans);
    return status;
}

static const char *accepts(const dp_call *call)
{
    const cpu_conv conv = cpu_read_conv(call, WRITES_OUT);
    return conv.weight.layout == 0 || conv.weight.layout == cpu_filter_layout(&conv)
               ? NULL
               : "weight was packed for another operator or another number of groups";
}

_Static_assert((int)DP_CONV2D_WEIGHT == (int)DP_FUSED_CONV2D_ADD_ACT_WEIGHT, "one index for both");

/* oneDNN reads no panels, so a weight stays as it is for a call that oneDNN is to get. */
static uint64_t pack_size(const dp_call *call, uint32_t index, dp_tensor *packed)
{
    const cpu_conv conv = cpu_read_conv(call, WRITES_OUT);
    const uint64_t bytes = (uint64_t)cpu_filter_bytes(&conv);
    if (index != DP_CONV2D_WEIGHT || cpu_has_small_groups(&conv) ||
        !cpu_is_worth_packing(&conv.weight, bytes) || !cpu_onednn_declines(&conv, WRITES_OUT))
        return 0;
    packed->layout = cpu_filter_layout(&conv);
    return bytes;
}

static dp_status pack(const dp_call *call, uint32_t index, const dp_tensor *packed)
{
    (void)index;
    const cpu_conv conv = cpu_read_conv(call, WRITES_OUT);
    return PER_ISA(cpu_pack_filters)(&conv, &(cpu_room){.call = call}, packed->data);
}

#define FORWARD_KERNEL(OP)                                                                         \
    DP_KERNEL(OP, .dtypes = cpu_float_dtypes, .accepts = accepts, .run = run,                      \
              .packed_args = 1 << DP_CONV2D_WEIGHT, .pack_size = pack_size, .pack = pack)

#define ONEDNN_KERNEL(OP)                                                                          \
    DP_KERNEL(OP, .name = "oneDNN", .dtypes = onednn_dtypes, .accepts = accepts_onednn,            \
              .run = run, .prepare = prepare_onednn, .release = release_onednn)

static const dp_dtype onednn_dtypes[] = {DP_F32, DP_BF16, 0};

const dp_kernel PER_ISA(cpu_conv_kernels)[] = {
    ONEDNN_KERNEL(CONV2D),
    ONEDNN_KERNEL(FUSED_CONV2D_ADD_ACT),
    ONEDNN_KERNEL(CONV2D_BWD),
    ONEDNN_KERNEL(CONV_TRANSPOSE),
    FORWARD_KERNEL(CONV2D),
    FORWARD_KERNEL(FUSED_CONV2D_ADD_ACT),
    DP_KERNEL(CONV2D_BWD, .dtypes = cpu_float_dtypes, .run = run),
    DP_KERNEL(CONV_TRANSPOSE, .dtypes = cpu_float_dtypes, .run = run),
    {0},
};
