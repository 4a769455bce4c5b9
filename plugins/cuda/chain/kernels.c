#include "kernels.h"

#include <chain/costs.h>
#include <chain/order.h>
#include <host/grid.h>

#include "compiler.h"
#include "functions.h"

/* Up to FEW elements, saving launches matters most. Beyond, a pass over memory takes as long as so
 * many additions for each element. */
enum { FEW = 1 << 18, PASS_COST = 24 };

/* Rows of a reduction that are shorter than this, and no whole packs, are read singly. */
enum { RAGGED_ROW = 64 };

/* The most groups that a thread of a reduction takes of a whole row, and of a part of one. It takes
 * fewer until there are so many times the threads that fill the device. */
enum { ROW_GROUPS = 16, ROW_WAVES = 16, PART_GROUPS = 64, PART_WAVES = 4 };

/* So many threads read a line of the cache at once. */
enum { LINE_TEAM = 8 };

static int64_t bytes_of(const gpu_operand *operand)
{
    return operand->dtype == GPU_F32 ? 4 : operand->dtype == GPU_BOOL ? 1 : 2;
}

static chain_access access_of(const gpu_chain_args *args, uint32_t index, const dp_tensor *tensor,
                              int64_t width)
{
    const gpu_space *space = &args->space;
    const gpu_operand *operand = &args->operands[index];
    const int32_t last = space->rank - 1;
    chain_access access = {CHAIN_SINGLE, operand->dtype, 0};
    uint64_t steps = (uintptr_t)tensor->data;
    int64_t dense_stride = bytes_of(operand);
    bool is_dense = true;
    for (int32_t axis = last; axis >= 0; dense_stride *= space->shape[axis--]) {
        access.axes |= (uint32_t)(operand->strides[axis] != 0) << axis;
        is_dense &= operand->strides[axis] == dense_stride;
        steps |= axis < last ? (uint64_t)operand->strides[axis] : 0;
    }
    if (!access.axes)
        return access;
    if (is_dense && gpu_alignment((uintptr_t)tensor->data) >= width * bytes_of(operand))
        return (chain_access){CHAIN_DENSE, operand->dtype, 0};
    const bool is_whole = space->shape[last] % width == 0;
    if (width == 1 || (is_whole && operand->strides[last] == 0))
        return access;
    const bool is_pack = is_whole && operand->strides[last] == bytes_of(operand) &&
                         gpu_alignment(steps) >= width * bytes_of(operand);
    access.kind = is_pack ? CHAIN_PACK : CHAIN_SCATTERED;
    return access;
}

static const dp_tensor *tensor_at(const gpu_plan *plan, uint32_t index)
{
    return gpu_tensor(plan, index == CHAIN_OUT ? CHAIN_ARG_OUT : index);
}

/* False if the output, or an operand that does not broadcast, would be scattered. */
static bool choose_accesses(const gpu_plan *plan, const gpu_chain_args *args, chain_form *form)
{
    bool suits = true;
    for (uint32_t i = 0; i <= CHAIN_OUT; i++) {
        const dp_tensor *tensor = tensor_at(plan, i);
        chain_access *access = &form->accesses[i];
        if (!tensor)
            access->kind = plan->call->args[i].kind ? CHAIN_NUMBER : CHAIN_ABSENT;
        else if (i == CHAIN_OUT && form->program.reduction)
            *access = (chain_access){CHAIN_DENSE, gpu_dtype(tensor->dtype), 0};
        else
            *access = access_of(args, i, tensor, form->width);
        suits &= access->kind != CHAIN_SCATTERED || access->axes != (1U << args->space.rank) - 1;
    }
    return suits;
}

/* A pack of the widest tensor that is read in packs has 16 bytes. */
static void choose_width(const gpu_plan *plan, const gpu_chain_args *args, chain_form *form)
{
    const int32_t last = args->space.rank - 1;
    const int64_t unit = form->program.reduction ? args->row_length : args->count;
    form->width = GPU_PACK_BYTES / 2;
    for (uint32_t i = 0; last >= 0 && i <= CHAIN_OUT; i++)
        if (args->operands[i].dtype == GPU_F32 && args->operands[i].strides[last] == 4)
            form->width = GPU_PACK_BYTES / 4;
    if ((unit % form->width && unit < RAGGED_ROW) || !choose_accesses(plan, args, form)) {
        form->width = 1;
        choose_accesses(plan, args, form);
    }
    form->is_ragged = unit % form->width != 0;
}

/* As many groups as the registers hold. */
static void choose_groups(const gpu_chain_args *args, chain_form *form)
{
    uint32_t words = 0;
    for (uint32_t i = 0; i <= CHAIN_OUT; i++) {
        const uint32_t kind = form->accesses[i].kind;
        form->rank = form->accesses[i].axes ? (uint32_t)args->space.rank : form->rank;
        if (i < CHAIN_OUT && kind >= CHAIN_SINGLE)
            words += kind == CHAIN_SCATTERED                    ? form->width
                     : kind == CHAIN_SINGLE || form->width == 1 ? 1
                                                                : GPU_PACK_BYTES / 4;
    }
    form->groups = form->program.reduction || form->width == 1 ? 4 : 2;
    while (form->groups > 1 && form->groups * words > 24)
        form->groups /= 2;
    form->registers = words > 24 ? 128 : 64;
}

static gpu_chain_args *begin(gpu_plan *plan, const chain_program *program)
{
    const chain_order order = chain_order_of(plan->call->args, program);
    const dp_tensor space = chain_view(&order.extent, &order);
    gpu_chain_args *args = GPU_BEGIN(plan, chain, &space, 0);
    for (uint32_t i = 0; i < (program->reduction ? CHAIN_OUT : CHAIN_OUT + 1); i++) {
        const uint32_t source = i == CHAIN_OUT ? CHAIN_ARG_OUT : i;
        if (tensor_at(plan, i)) {
            const dp_tensor view = chain_view(tensor_at(plan, i), &order);
            gpu_bind_view(plan, &args->operands[i], source, &view);
        } else {
            gpu_bind_value(plan, &args->numbers[i], DP_F32, source);
        }
    }
    gpu_merge_all_axes(plan);
    args->count = dp_tensor_count(&space);
    args->row_length = chain_row_length(program, &order.extent);
    args->rows = args->count / args->row_length;
    args->minus_zero = -0.0F;
    return args;
}

/* Gives each row a team, or several if it is long and the rows are too few to fill the device. */
static void share_rows(gpu_plan *plan, gpu_chain_args *args, const chain_form *form)
{
    const int64_t groups = gpu_divide_up(args->row_length, form->width);
    const int64_t full = gpu_full_threads(plan);
    /* Where the blocks are too few to hide it, a long loop costs more than a second kernel. */
    const int64_t alone = args->rows * GPU_BLOCK < full ? ROW_GROUPS / 2 : ROW_GROUPS;
    const bool splits = groups > alone * GPU_BLOCK && args->rows * GPU_BLOCK < ROW_WAVES * full;
    const int64_t share = args->rows * groups / ((splits ? PART_WAVES : ROW_WAVES) * full);
    const int64_t each =
        dp_clamp_int(share - share % form->groups, form->groups, splits ? PART_GROUPS : ROW_GROUPS);
    uint32_t shift = gpu_team_shift(gpu_divide_up(groups, each));
    while (groups >= LINE_TEAM && 1 << shift < LINE_TEAM && 4 << shift <= groups)
        shift++;
    shift = splits ? gpu_team_shift(GPU_BLOCK) : shift;
    args->space.team_shift = shift;
    args->part_length = splits ? each * GPU_BLOCK * form->width : args->row_length;
    args->parts = gpu_divide_up(args->row_length, args->part_length);
    args->by_parts = gpu_divider_of(args->parts);
    args->divisor = (float)args->row_length;
    gpu_current(plan)->blocks = gpu_divide_up(args->rows * args->parts, GPU_BLOCK >> shift);
}

/* The second kernel also keeps the output from replacing an operand that is still being read. */
static void plan_reduction(gpu_plan *plan, gpu_chain_args *args, const chain_form *form,
                           gpu_function join)
{
    share_rows(plan, args, form);
    if (args->parts > 1 || chain_may_overwrite_terms(plan->call->args, &form->program)) {
        gpu_reserve(plan, (uint64_t)(args->rows * args->parts) * sizeof(float));
        gpu_bind_address(plan, &args->partials, GPU_SCRATCH);
        const gpu_chain_args first = *args;
        args = GPU_BEGIN(plan, chain, &(dp_tensor){0}, 0);
        *args = first;
        args->space.team_shift = gpu_team_shift(args->parts);
        gpu_bind_address(plan, &args->partials, GPU_SCRATCH);
        gpu_current(plan)->function = join;
        gpu_current(plan)->blocks = gpu_divide_up(args->rows, GPU_BLOCK >> args->space.team_shift);
    }
    gpu_bind_address(plan, &args->operands[CHAIN_OUT].address, CHAIN_ARG_OUT);
}

static dp_status plan_chain(gpu_plan *plan)
{
    chain_form form = {.dtype = (dp_dtype)plan->call->args[CHAIN_ARG_DTYPE].as.integer};
    chain_decode(plan->call->args, &form.program);
    gpu_chain_args *args = begin(plan, &form.program);
    form.is_wide = args->count > INT32_MAX - GPU_BLOCK;
    choose_width(plan, args, &form);
    choose_groups(args, &form);
    chain_functions functions;
    const dp_status status = chain_functions_get(plan->call->context, &form, &functions);
    if (status != DP_OK)
        return status;
    gpu_current(plan)->function = functions.main;
    if (form.program.reduction)
        plan_reduction(plan, args, &form, functions.join);
    else
        gpu_current(plan)->blocks =
            gpu_divide_up(args->count, (int64_t)form.groups * form.width * GPU_BLOCK);
    return DP_OK;
}

static const char *accepts(const dp_call *call)
{
    if (chain_refusal(call->args))
        return chain_refusal(call->args);
    chain_program program;
    chain_decode(call->args, &program);
    const dp_tensor extent = chain_extent(call->args, UINT32_MAX);
    if (dp_tensor_count(&extent) == 0)
        return "the rows are empty";
    if (program.reduction && !dp_tensor_is_contiguous(call->args[CHAIN_ARG_OUT].as.tensor))
        return "the output of a reduction must be contiguous";
    const char *loss =
        dp_tensor_count(&extent) > FEW ? chain_loss(call->args, &program, 0, PASS_COST) : NULL;
    return loss ? loss : chain_compiler_open();
}

void chain_kernels(const dp_kernel **out_kernels, uint32_t *out_count)
{
    static const dp_dtype floats[] = {DP_F32, DP_F16, DP_BF16, 0};
    static const gpu_operator planner = {plan_chain};
    static const dp_kernel kernel =
        DP_KERNEL(ELEMENTWISE_CHAIN, .name = "nvrtc", .dtypes = floats, .data = &planner,
                  .scalar_args = (1U << CHAIN_OPERANDS) - 1, .accepts = accepts,
                  .prepare = gpu_prepare, .run = gpu_run, .release = gpu_release);
    *out_kernels = &kernel;
    *out_count = 1;
}
