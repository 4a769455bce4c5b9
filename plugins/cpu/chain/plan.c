#include "chain/plan.h"

#include <chain/costs.h>
#include <chain/order.h>

/* In elements: up to FEW, saving calls matters most, and from MANY on tensors leave the second
 * cache. Blocks end with runs of LONG_RUN or more, so that they need no copies. */
enum { FEW = 4096, MANY = 1 << 19, LONG_RUN = 256 };

static cpu_chain_layout layout_of(const dp_tensor *tensor, const chain_order *order)
{
    const dp_tensor all = chain_view(tensor, order);
    dp_tensor view = {.dtype = tensor->dtype};
    for (int32_t axis = 0; axis < all.rank; axis++) {
        const int64_t length = all.shape[axis], stride = all.strides[axis];
        if (length == 1)
            continue;
        if (view.rank == 0 || view.strides[view.rank - 1] != stride * length)
            view.shape[view.rank++] = 1;
        view.shape[view.rank - 1] *= length;
        view.strides[view.rank - 1] = stride;
    }
    if (view.rank < 2)
        return (cpu_chain_layout){.view = {.dtype = view.dtype,
                                           .rank = 2,
                                           .shape = {1, view.rank ? view.shape[0] : 1},
                                           .strides = {0, view.strides[0]}},
                                  .is_dense = view.strides[0] == 1};
    const int64_t period = dp_tensor_count(&view) / view.shape[0];
    return (cpu_chain_layout){.view = view,
                              .period = view.strides[0] == 0 && period <= CHAIN_BLOCK ? period : 0};
}

static int64_t run_of(const cpu_chain_layout *layout)
{
    return layout->view.shape[layout->view.rank - 1];
}

static void lay_out(const dp_call *call, cpu_chain_plan *plan)
{
    const chain_order order = chain_order_of(call->args, &plan->program);
    plan->run = plan->count = dp_tensor_count(&order.extent);
    plan->row_length = chain_row_length(&plan->program, &order.extent);
    if (!plan->program.reduction) {
        plan->out = layout_of(dp_call_tensor(call, CHAIN_ARG_OUT), &order);
        plan->run = run_of(&plan->out);
    }
    for (uint32_t i = 0; i < CHAIN_OPERANDS; i++) {
        const dp_tensor *tensor = dp_call_tensor(call, i);
        plan->numbers |= (uint32_t)(call->args[i].kind == DP_VALUE_FLOAT) << i;
        if (!tensor)
            continue;
        plan->tensors |= 1U << i;
        plan->operands[i] = layout_of(tensor, &order);
        plan->run = cpu_min(plan->run, run_of(&plan->operands[i]));
    }
    const bool cuts = plan->run >= LONG_RUN && plan->run % MAP_STEP == 0;
    plan->run = cuts ? plan->run : plan->count;
    for (uint32_t i = 0; i < CHAIN_OPERANDS; i++)
        if (cuts || plan->count <= 2 * (int64_t)CHAIN_BLOCK)
            plan->operands[i].period = 0;
}

/* The loops have no cast, but they convert whatever they read and write. */
static cpu_chain_pass cast_pass(const cpu_chain_loops *loops, uint32_t value, bool is_bool,
                                dp_dtype dtype)
{
    return (cpu_chain_pass){.loop = loops->floats[is_bool ? ROW_WHERE : ROW_MULTIPLY],
                            .dtype = dtype,
                            .input_count = is_bool ? 3 : 2,
                            .inputs = {value, CHAIN_ONE, CHAIN_ZERO}};
}

/* Changing the sign bit of a 16-bit float needs no conversion, and the result keeps its dtype. */
static cpu_chain_pass sign_pass(const cpu_chain_loops *loops, const chain_step *step,
                                dp_dtype dtype)
{
    const bool flips = step->row == ROW_NEG;
    return (cpu_chain_pass){.loop = loops->shorts[flips ? ROW_BITWISE_XOR : ROW_BITWISE_AND],
                            .dtype = dtype,
                            .input_count = 2,
                            .inputs = {step->inputs[0], flips ? CHAIN_SIGN_BIT : CHAIN_SIZE_BITS}};
}

static cpu_chain_pass pass_of(const dp_call *call, const cpu_chain_plan *plan,
                              const chain_step *step)
{
    const cpu_chain_loops *loops = call->kernel_data;
    const uint32_t *inputs = step->inputs;
    const dp_dtype result = chain_result_dtype(step);
    const dp_dtype source = inputs[0] < CHAIN_FIRST_STEP
                                ? plan->operands[inputs[0] - CHAIN_FIRST_OPERAND].view.dtype
                                : plan->passes[inputs[0] - CHAIN_FIRST_STEP].dtype;
    if (step->row == CHAIN_ROW_CAST)
        return cast_pass(loops, inputs[0], source == DP_BOOL, result);
    if ((step->row == ROW_NEG || step->row == ROW_ABS) && dp_dtype_bytes(source) == 2 &&
        (result == source || result == DP_F32))
        return sign_pass(loops, step, source);
    return (cpu_chain_pass){.loop = (step->takes_bools ? loops->truths : loops->floats)[step->row],
                            .dtype = result,
                            .input_count = step->input_count,
                            .inputs = {inputs[0], inputs[1], inputs[2]}};
}

/* Each result takes the first room that holds nothing which it or a later pass reads. */
static void assign_rooms(cpu_chain_plan *plan)
{
    uint32_t last_reader[CHAIN_ALL_VALUES] = {0};
    for (uint32_t index = 0; index < plan->pass_count; index++)
        for (uint32_t i = 0; i < plan->passes[index].input_count; i++)
            last_reader[plan->passes[index].inputs[i]] = index;
    for (uint32_t index = 0; index < plan->pass_count; index++) {
        uint32_t taken = 0;
        for (uint32_t earlier = 0; earlier < index; earlier++)
            if (last_reader[CHAIN_FIRST_STEP + earlier] >= index)
                taken |= 1U << plan->passes[earlier].room;
        plan->passes[index].room = (uint32_t)__builtin_ctz(~taken);
    }
}

static void list_passes(const dp_call *call, cpu_chain_plan *plan)
{
    const dp_dtype wanted = call->args[CHAIN_ARG_OUT].as.tensor->dtype;
    for (; plan->pass_count < plan->program.count; plan->pass_count++)
        plan->passes[plan->pass_count] =
            pass_of(call, plan, &plan->program.steps[plan->pass_count]);
    cpu_chain_pass *last = &plan->passes[plan->pass_count - 1];
    if (!plan->program.reduction && last->dtype == DP_F32)
        last->dtype = wanted;
    else if (!plan->program.reduction && last->dtype != wanted)
        last[1] =
            cast_pass(call->kernel_data, CHAIN_FIRST_STEP + plan->pass_count++ - 1, false, wanted);
    assign_rooms(plan);
}

/* The operands of which most blocks see one element. Steps on those alone are done once a block. */
static uint32_t constant_operands(const cpu_chain_plan *plan)
{
    uint32_t constant = plan->numbers;
    for (uint32_t i = 0; i < CHAIN_OPERANDS; i++) {
        const cpu_chain_layout *layout = &plan->operands[i];
        if (plan->tensors >> i & 1 && layout->view.strides[layout->view.rank - 1] == 0 &&
            (run_of(layout) % plan->run == 0 || run_of(layout) >= 16 * (int64_t)CHAIN_BLOCK))
            constant |= 1U << i;
    }
    return constant;
}

const char *cpu_chain_accepts(const dp_call *call)
{
    if (chain_refusal(call->args))
        return chain_refusal(call->args);
    const dp_tensor extent = chain_extent(call->args, UINT32_MAX);
    if (dp_tensor_count(&extent) <= FEW)
        return dp_tensor_count(&extent) > 0 ? NULL : "the rows are empty";
    cpu_chain_plan plan = {0};
    chain_decode(call->args, &plan.program);
    lay_out(call, &plan);
    return chain_loss(call->args, &plan.program, constant_operands(&plan),
                      plan.count < MANY ? 1 : 4);
}

dp_status cpu_chain_prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes)
{
    cpu_chain_plan *plan = calloc(1, sizeof *plan);
    if (!plan)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no memory for a plan");
    chain_decode(call->args, &plan->program);
    lay_out(call, plan);
    list_passes(call, plan);
    *out_plan = plan;
    *out_scratch_bytes = 0;
    return DP_OK;
}

void cpu_chain_release(void *context, void *plan)
{
    (void)context;
    free(plan);
}
