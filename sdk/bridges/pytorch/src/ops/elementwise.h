/* PyTorch's rules for an elementwise call: type promotion, broadcasting and the result's strides.
 */
#ifndef TORCH_DEVPLUG_OPS_ELEMENTWISE_H
#define TORCH_DEVPLUG_OPS_ELEMENTWISE_H

#include "formula.h"

#include <ATen/core/function_schema.h>
#include <ATen/native/TypeProperties.h>

namespace torch_devplug
{

/* A Tensor, a Scalar or None, so that one kernel serves the overloads for each. */
using Operand = c10::IValue;
using Operands = std::initializer_list<std::reference_wrapper<const Operand>>;

enum Rules : unsigned {
    PROMOTE = 0,
    /* Integers and bools become the default float. */
    TO_FLOAT = 1 << 0,
    /* They are refused. */
    FLOATS_ONLY = 1 << 1,
    /* `out=` must have the dtype of the result. */
    STRICT_OUT = 1 << 2,
};

inline ScalarType own_dtype(const Operand &operand)
{
    return operand.isTensor() ? operand.toTensor().scalar_type() : operand.toScalar().type();
}

inline ScalarType float_dtype(ScalarType dtype)
{
    return at::isIntegralType(dtype, true) ? c10::get_default_dtype_as_scalartype() : dtype;
}

inline bool is_given(const Operand &operand)
{
    return operand.isTensor() ? operand.toTensor().defined() : !operand.isNone();
}

inline ScalarType common_dtype(Operands operands)
{
    at::native::ResultTypeState state;
    for (const Operand &operand : operands) {
        if (operand.isTensor())
            state = at::native::update_result_type_state(operand.toTensor(), state);
        else if (!operand.isNone())
            state = at::native::update_result_type_state(operand.toScalar(), state);
    }
    return at::native::result_type(state);
}

inline void require_dtype(const Call &call, ScalarType dtype, bool is_supported)
{
    TORCH_CHECK_NOT_IMPLEMENTED(is_supported, call.overload().schema.name(),
                                " is not implemented for '", dtype, "'");
}

/* A CPU tensor has rank 0, and becomes a number. Python's arrive so, and skip the dispatcher. */
inline Value value_of(const Operand &operand, ScalarType dtype)
{
    if (!is_given(operand))
        return {};
    if (!operand.isTensor())
        return Value(operand.toScalar()).to(dtype);
    const Tensor &tensor = operand.toTensor();
    if (!tensor.is_cpu())
        return tensor.scalar_type() == dtype ? Value(tensor) : Value(tensor).to(dtype);
    return Value(tensor.scalar_type() == at::kDouble ? Scalar(*tensor.const_data_ptr<double>())
                 : tensor.scalar_type() == at::kLong ? Scalar(*tensor.const_data_ptr<int64_t>())
                                                     : tensor.item())
        .to(dtype);
}

class Elementwise
{
  public:
    /* The order of the operands decides the result's strides. */
    Elementwise(Call &call, Operands operands, unsigned rules = PROMOTE)
        : Elementwise(call, operands, common_dtype(operands), rules)
    {
    }
    Elementwise(Call &call, Operands operands, ScalarType common, unsigned rules)
        : dtype(rules & TO_FLOAT ? float_dtype(common) : common), geometry(geometry_of(operands)),
          call_(call), flags_(rules & STRICT_OUT ? 0U : MAY_CAST)
    {
        known_dtype(dtype);
        require_dtype(call, dtype, !(rules & FLOATS_ONLY) || at::isFloatingType(dtype));
    }

    /* The operand in the common dtype, for a formula that rounds only once. */
    Value operator[](const Operand &operand) const
    {
        return value_of(operand, dtype);
    }
    /* For any other formula. */
    Value wide(const Operand &operand) const
    {
        return value_of(operand, dtype).wide();
    }

    Tensor result(ScalarType type) const
    {
        return call_.result(geometry.sizes, type, geometry.strides, flags_);
    }
    /* The next result: a bool if the step gives one, and else in the common dtype. */
    void give(const Step &step) const
    {
        step.write(result(step.dtype() == at::kBool ? at::kBool : dtype));
    }

    const ScalarType dtype;
    const Geometry geometry;

  private:
    static Geometry geometry_of(Operands operands)
    {
        c10::SmallVector<const Tensor *, 3> tensors;
        bool has_number = false;
        for (const Operand &operand : operands) {
            if (!is_given(operand))
                continue;
            if (operand.isTensor() && !operand.toTensor().is_cpu())
                tensors.push_back(&operand.toTensor());
            else
                has_number = true;
        }
        return {tensors, has_number};
    }

    Call &call_;
    unsigned flags_;
};

/* The kernel of what devplug has one operator for. */
template <dp_op op, unsigned rules> void unary(Call &call, const Operand &self)
{
    const Elementwise map(call, {self}, rules);
    map.give({op, map[self]});
}

/* The kernel of a longer formula. */
template <Step (*formula)(const Value &), unsigned rules>
void unary_formula(Call &call, const Operand &self)
{
    const Elementwise map(call, {self}, rules);
    map.give(formula(map.wide(self)));
}

template <Step (*formula)(const Value &, const Value &), unsigned rules>
void binary_formula(Call &call, const Operand &self, const Operand &other)
{
    const Elementwise map(call, {self, other}, rules);
    map.give(formula(map[self].rounded().wide(), map[other].rounded().wide()));
}

} // namespace torch_devplug

#endif
