#include "compute.h"

namespace paddle_devplug::kernels
{
namespace
{

class Invocation
{
  public:
    Invocation(dp_op op, Arguments arguments)
        : op_(op), definition_(dp_op_definition(op)), arguments_(arguments)
    {
        std::transform(arguments.begin(), arguments.end(), values_,
                       [](const Argument &argument) { return argument.value; });
    }

    /* Learns the outputs' shapes. */
    void infer()
    {
        settle(dp_op_infer(op_, values_, definition_->arg_count, inferred_));
        while (!(dp_def_arg(definition_, first_output_)->flags & DP_ARG_OUTPUT))
            first_output_++;
    }

    Array allocate(size_t output) const
    {
        const dp_tensor &form = inferred_[first_output_ + output];
        return {Ints(form.shape, form.shape + form.rank), form.dtype};
    }

    bool can_write(const Array &target) const
    {
        const dp_tensor &form = inferred_[first_output_];
        if (target.dtype() != form.dtype ||
            target.shape() != Ints(form.shape, form.shape + form.rank))
            return false;
        uint32_t may_alias = dp_def_arg(definition_, first_output_)->may_alias;
        for (const Argument &argument : arguments_) {
            if (argument.array && argument.array->overlaps(target) &&
                !((may_alias & 1) && argument.array->is_same_view(target)))
                return false;
            may_alias >>= 1;
        }
        return true;
    }

    void bind(size_t output, const Array &array)
    {
        values_[first_output_ + output] = Argument(array).value;
    }

    void queue() const
    {
        settle(dp_op_call(stream_of(context()), op_, values_, definition_->arg_count));
    }

  private:
    /* A dtype that the operator lacks is no error of the caller's. */
    void settle(dp_status status) const
    {
        if (status == DP_ERROR_INVALID_ARGUMENT) {
            const dp_dtype dtype = dp_def_dtype(definition_, values_);
            const dp_dtype *known = definition_->dtypes;
            while (*known && *known != dtype)
                known++;
            if (dtype && !*known)
                decline(std::string("devplug's ") + definition_->name + " has no " +
                        dp_dtype_name(dtype));
        }
        check(status);
    }

    dp_op op_;
    const dp_op_def *definition_;
    Arguments arguments_;
    uint32_t first_output_ = 0;
    dp_value values_[DP_MAX_ARGS] = {};
    dp_tensor inferred_[DP_MAX_ARGS];
};

} // namespace

Argument::Argument(dp_value given) : value(given)
{
}

Argument::Argument(const Array &given)
    : value(dp_tensor_value(given ? &given.view() : nullptr)), array(given ? &given : nullptr)
{
}

Argument::Argument(const Ints &integers) : value(dp_ints(integers.data(), integers.size()))
{
}

void run(dp_op op, Arguments arguments)
{
    Invocation(op, arguments).queue();
}

Array compute(dp_op op, Arguments arguments, const Array &target)
{
    Invocation call(op, arguments);
    call.infer();
    Array result = target && call.can_write(target) ? target : call.allocate(0);
    call.bind(0, result);
    call.queue();
    return result;
}

Arrays compute_some(dp_op op, Arguments arguments, std::initializer_list<bool> wanted)
{
    Invocation call(op, arguments);
    call.infer();
    Arrays results(wanted.size());
    for (size_t i = 0; i < results.size(); i++) {
        if (wanted.begin()[i])
            results[i] = call.allocate(i);
        call.bind(i, results[i]);
    }
    call.queue();
    return results;
}

dp_value number(const phi::Scalar &value, dp_dtype dtype)
{
    switch (dtype) {
    case DP_BOOL:
        return dp_bool(value.to<bool>());
    case DP_U8:
        return dp_int(static_cast<uint8_t>(value.to<int64_t>()));
    case DP_I8:
        return dp_int(static_cast<int8_t>(value.to<int64_t>()));
    case DP_I16:
        return dp_int(static_cast<int16_t>(value.to<int64_t>()));
    case DP_I32:
        return dp_int(static_cast<int32_t>(value.to<int64_t>()));
    case DP_I64:
        return dp_int(value.to<int64_t>());
    default:
        return dp_float(value.to<double>());
    }
}

Array full(const Ints &shape, const phi::Scalar &value, dp_dtype dtype)
{
    return compute(DP_OP_FULL, {number(value, dtype), shape, dp_dtype_value(dtype)});
}

Array zeros(const Ints &shape, dp_dtype dtype)
{
    return full(shape, 0, dtype);
}

Array iota(int64_t count)
{
    return compute(DP_OP_ARANGE, {0.0, static_cast<double>(count), 1.0, dp_dtype_value(DP_I64)});
}

#define UNARY(name, op)                                                                            \
    Array name(const Array &x)                                                                     \
    {                                                                                              \
        return compute(op, {x});                                                                   \
    }
#define BINARY(name, op)                                                                           \
    Array name(const Argument &x, const Argument &y)                                               \
    {                                                                                              \
        return compute(op, {x, y});                                                                \
    }

UNARY(operator-, DP_OP_NEG)
UNARY(logical_not, DP_OP_LOGICAL_NOT)
UNARY(abs, DP_OP_ABS)
UNARY(sign, DP_OP_SIGN)
UNARY(sqrt, DP_OP_SQRT)
UNARY(rsqrt, DP_OP_RSQRT)
UNARY(exp, DP_OP_EXP)
UNARY(log, DP_OP_LOG)
UNARY(sigmoid, DP_OP_SIGMOID)
UNARY(total, DP_OP_SUM)
BINARY(operator+, DP_OP_ADD)
BINARY(operator-, DP_OP_SUBTRACT)
BINARY(operator*, DP_OP_MULTIPLY)
BINARY(operator/, DP_OP_DIVIDE)
BINARY(operator==, DP_OP_EQUAL)
BINARY(operator!=, DP_OP_NOT_EQUAL)
BINARY(operator<, DP_OP_LESS)
BINARY(operator<=, DP_OP_LESS_EQUAL)
BINARY(operator>, DP_OP_GREATER)
BINARY(operator>=, DP_OP_GREATER_EQUAL)
BINARY(operator&, DP_OP_BITWISE_AND)
BINARY(operator|, DP_OP_BITWISE_OR)
BINARY(pow, DP_OP_POW)

Array where(const Array &condition, const Argument &x, const Argument &y)
{
    return compute(DP_OP_WHERE, {condition, x, y});
}

Array clip(const Array &x, const Argument &low, const Argument &high)
{
    return compute(DP_OP_CLIP, {x, low, high});
}

Array softplus(const Array &x)
{
    return compute(DP_OP_RELU, {x}) + compute(DP_OP_LOG1P, {exp(-abs(x))});
}

Array times(const Array &a, const Array &b, bool transpose_a, bool transpose_b)
{
    return compute(DP_OP_MATMUL, {a, b, dp_none(), transpose_a, transpose_b});
}

Array sum(const Array &x, const Ints &axes)
{
    return compute(DP_OP_SUM, {x, axes, true});
}

Array mean(const Array &x, const Ints &axes)
{
    return compute(DP_OP_MEAN, {x, axes, true});
}

Array sum_to(const Array &gradient, const Array &input)
{
    Ints axes;
    for (int64_t axis = 0; axis < gradient.rank(); axis++) {
        const int64_t own = axis + input.rank() - gradient.rank();
        if (gradient.size(axis) != 1 && (own < 0 || input.size(own) == 1))
            axes.push_back(axis);
    }
    const Array summed = axes.empty() ? gradient : sum(gradient, axes);
    return summed.reshape(input.shape()).as(input.dtype());
}

Array counted(const Arrays &made)
{
    return made[0].narrow(0, 0, made[1].item().to<int64_t>());
}

Array from_start(const Array &indices, int64_t length)
{
    const Array wide = indices.as(DP_I64);
    return where(wide < 0, length, wide);
}

Draw draw(int64_t blocks)
{
    const auto [seed, offset] = context().GetGenerator()->IncrementOffset(blocks);
    return {static_cast<int64_t>(seed), static_cast<int64_t>(offset)};
}

} // namespace paddle_devplug::kernels
