#include "elementwise.h"

enum { MAX_OPERANDS = 3 };

static bool is_tensor(const dp_value *value)
{
    return value->kind == DP_VALUE_TENSOR && value->as.tensor;
}

static bool expect_broadcast(const dp_arg_def *defs, const dp_value *args, uint32_t first,
                             uint32_t second)
{
    if (!is_tensor(&args[first]))
        return true;
    const dp_tensor *a = args[first].as.tensor;
    const dp_tensor *b = args[second].as.tensor;
    dp_tensor both;
    return dp_broadcast_shapes(a, b, 0, &both) ||
           dp_refuse("%s has shape %s and %s has %s, which do not broadcast", defs[first].name,
                     dp_shape_format(a->rank, a->shape).text, defs[second].name,
                     dp_shape_format(b->rank, b->shape).text);
}

bool dp_expect_operands(const dp_arg_def *defs, const dp_value *args, uint32_t count,
                        uint32_t typed, dp_tensor *out)
{
    while (!is_tensor(&args[typed]))
        typed++;
    const dp_tensor *model = args[typed].as.tensor;
    *out = (dp_tensor){.dtype = model->dtype};
    for (uint32_t i = 0; i < count; i++) {
        if (!is_tensor(&args[i]))
            continue;
        for (uint32_t earlier = 0; earlier < i; earlier++)
            if (!expect_broadcast(defs, args, earlier, i))
                return false;
        if (i > typed &&
            !dp_expect_same_dtype(defs[i].name, args[i].as.tensor, defs[typed].name, model))
            return false;
        const dp_tensor so_far = *out;
        dp_broadcast_shapes(&so_far, args[i].as.tensor, 0, out);
    }
    return true;
}

/* The operands in the output's shape. Those that the operator lacks are 0. */
typedef struct operands {
    uint32_t count;
    dp_tensor views[MAX_OPERANDS];
    const dp_tensor *out;
} operands;

static operands view_operands(const dp_op_def *def, const dp_value *args)
{
    operands all = {.count = def->arg_count - 1, .out = args[def->arg_count - 1].as.tensor};
    for (uint32_t i = 0; i < all.count; i++) {
        const dp_tensor own = dp_view_operand(&args[i]);
        all.views[i] = dp_view_broadcast(&own, all.out, 0);
    }
    return all;
}

static double real_at(const operands *all, uint32_t operand, int64_t index)
{
    return operand < all->count ? dp_get(&all->views[operand], index) : 0;
}

static int64_t integer_at(const operands *all, uint32_t operand, int64_t index)
{
    return operand < all->count ? dp_get_int(&all->views[operand], index) : 0;
}

/* A 16-bit result passes through f32. That changes nothing for arithmetic on 16-bit operands, and
 * is what an operation with an f32 number gives. */
dp_status dp_elementwise_reference(const dp_op_def *def, const dp_value *args, dp_real_rule *real,
                                   dp_integer_rule *integer)
{
    const operands all = view_operands(def, args);
    const dp_dtype dtype = dp_def_dtype(def, args);
    const int64_t count = dp_tensor_count(all.out);
    for (int64_t i = 0; i < count; i++) {
        if (dp_dtype_is_float(dtype)) {
            const double result =
                real(real_at(&all, 0, i), real_at(&all, 1, i), real_at(&all, 2, i));
            dp_set(all.out, i, dtype == DP_F64 ? result : (float)result);
        } else {
            dp_set_wrapped(all.out, i,
                           (uint64_t)integer(integer_at(&all, 0, i), integer_at(&all, 1, i),
                                             integer_at(&all, 2, i)));
        }
    }
    return DP_OK;
}

dp_status dp_elementwise_tolerance(const dp_op_def *def, const dp_value *args, dp_dtype dtype,
                                   const dp_tensor *bounds, dp_error_rule *error)
{
    const operands all = view_operands(def, args);
    const int64_t count = dp_dtype_is_float(dtype) ? dp_tensor_count(all.out) : 0;
    for (int64_t i = 0; i < count; i++) {
        const dp_element at = {real_at(&all, 0, i), real_at(&all, 1, i), real_at(&all, 2, i),
                               dp_get(all.out, i), dp_dtype_bytes(dtype) == 2};
        dp_set(&bounds[all.count], i, error(at) * dp_rounding(dtype));
    }
    return DP_OK;
}
