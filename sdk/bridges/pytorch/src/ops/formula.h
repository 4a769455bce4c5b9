/* Formulas over devplug's elementwise operators, such as `where(x > 0, x, x * slope)`.
 *
 * An operator makes a Step, which has not run. It runs into a temporary when it is used as a Value,
 * or into a tensor that exists by Step::write, so a formula of one operator is one call. Tensors
 * broadcast, and nothing is promoted. All of it runs on the current device. */
#ifndef TORCH_DEVPLUG_OPS_FORMULA_H
#define TORCH_DEVPLUG_OPS_FORMULA_H

#include "../kernel.h"

#include <array>

namespace torch_devplug
{

class Step;

/* A tensor on the device, a number, or nothing. */
class Value
{
  public:
    Value() = default;
    Value(Tensor tensor);
    Value(const Step &step);
    /* A number without a dtype takes that of the operands beside it. */
    Value(const Scalar &number) : number_(number)
    {
    }
    template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
    Value(T number) : number_(number)
    {
    }

    ScalarType dtype() const
    {
        return dtype_;
    }
    const std::optional<Scalar> &number() const
    {
        return number_;
    }
    /* A number is filled into a tensor of rank 0. */
    Tensor tensor() const;

    /* Integers wrap round. A number keeps the precision of f32 in a 16-bit dtype. */
    Value to(ScalarType dtype) const;
    /* With a number rounded to its dtype, as a tensor would hold it. */
    Value rounded() const;
    /* In the dtype that PyTorch computes in, which is f32 for 16-bit floats. */
    Value wide() const;

  private:
    friend class Step;

    Tensor tensor_;
    std::optional<Scalar> number_;
    ScalarType dtype_ = ScalarType::Undefined;
};

class Step
{
  public:
    Step(dp_op op, Value first, Value second = {}, Value third = {});

    ScalarType dtype() const;
    /* Into a new tensor. */
    Tensor evaluate() const;
    /* `out` has the broadcast shape and any dtype. It may be the very same view as an operand. */
    void write(const Tensor &out) const;

  private:
    size_t arity() const;
    bool forbids_writing(const Tensor &out) const;

    dp_op op_;
    std::array<Value, 3> operands_;
    ScalarType operand_dtype_ = ScalarType::Undefined;
};

/* The sizes and the strides that PyTorch gives to an elementwise result. */
struct Geometry {
    /* A number counts as a tensor of rank 0. */
    Geometry(c10::ArrayRef<const Tensor *> tensors, bool has_number);

    Ints sizes;
    Ints strides; /* none if they are contiguous */
};

/* The number as that dtype holds it. Fails if it is out of range. */
Scalar checked_number(const Scalar &number, ScalarType dtype);

Step operator-(const Value &x);
Step operator+(const Value &x, const Value &y);
Step operator-(const Value &x, const Value &y);
Step operator*(const Value &x, const Value &y);
Step operator/(const Value &x, const Value &y);
Step operator==(const Value &x, const Value &y);
Step operator!=(const Value &x, const Value &y);
Step operator<(const Value &x, const Value &y);
Step operator<=(const Value &x, const Value &y);
Step operator>(const Value &x, const Value &y);
Step operator>=(const Value &x, const Value &y);
Step operator&(const Value &x, const Value &y); /* of bools */
Step operator|(const Value &x, const Value &y); /* of bools */

Step copy(const Value &x);
Step abs(const Value &x);
Step sqrt(const Value &x);
Step exp(const Value &x);
Step log(const Value &x);
Step log1p(const Value &x);
Step tanh(const Value &x);
Step sigmoid(const Value &x);
Step is_nan(const Value &x);
Step sign_bit(const Value &x);
Step with_sign_of(const Value &magnitude, const Value &sign);
Step pow(const Value &x, const Value &y);
Step clip(const Value &x, const Value &low, const Value &high);
Step where(const Value &condition, const Value &x, const Value &y);
/* x·factor, with no call if that is 1 or x is a number. */
Value scaled(const Value &x, const Scalar &factor);

} // namespace torch_devplug

#endif
