/* devplug's operators as functions of arrays, which allocate their results. */
#ifndef PADDLE_DEVPLUG_KERNELS_COMPUTE_H
#define PADDLE_DEVPLUG_KERNELS_COMPUTE_H

#include "array.h"

namespace paddle_devplug::kernels
{

/* Borrows what it is made from. An absent array is left out. */
struct Argument {
    Argument(dp_value given);
    Argument(const Array &given);
    Argument(const Ints &integers);
    template <class T, std::enable_if_t<std::is_arithmetic_v<T> || std::is_enum_v<T>, int> = 0>
    Argument(T number)
        : value(std::is_same_v<T, bool>       ? dp_bool(static_cast<bool>(number))
                : std::is_floating_point_v<T> ? dp_float(static_cast<double>(number))
                                              : dp_int(static_cast<int64_t>(number)))
    {
    }

    dp_value value;
    const Array *array = nullptr;
};

using Arguments = std::initializer_list<Argument>;

/* Queues an operator, with all its arguments in the order of its schema. */
void run(dp_op op, Arguments arguments);
/* Takes its inputs and attributes, and gives its first output. That is `target`, if this is given
 * and the operator can write there. */
Array compute(dp_op op, Arguments arguments, const Array &target = {});
/* Gives the outputs that are `wanted`, and an absent array for each other one. */
Arrays compute_some(dp_op op, Arguments arguments, std::initializer_list<bool> wanted);

/* `value` as C converts it to `dtype`. */
dp_value number(const phi::Scalar &value, dp_dtype dtype);
Array full(const Ints &shape, const phi::Scalar &value, dp_dtype dtype);
Array zeros(const Ints &shape, dp_dtype dtype);
/* 0 up to `count`, in i64. */
Array iota(int64_t count);

Array operator-(const Array &x);
Array logical_not(const Array &x);
Array operator+(const Argument &x, const Argument &y);
Array operator-(const Argument &x, const Argument &y);
Array operator*(const Argument &x, const Argument &y);
Array operator/(const Argument &x, const Argument &y);
Array operator==(const Argument &x, const Argument &y);
Array operator!=(const Argument &x, const Argument &y);
Array operator<(const Argument &x, const Argument &y);
Array operator<=(const Argument &x, const Argument &y);
Array operator>(const Argument &x, const Argument &y);
Array operator>=(const Argument &x, const Argument &y);
Array operator&(const Argument &x, const Argument &y);
Array operator|(const Argument &x, const Argument &y);
Array where(const Array &condition, const Argument &x, const Argument &y);
Array clip(const Array &x, const Argument &low, const Argument &high);
Array pow(const Argument &x, const Argument &y);
Array abs(const Array &x);
Array sign(const Array &x);
Array sqrt(const Array &x);
Array rsqrt(const Array &x);
Array exp(const Array &x);
Array log(const Array &x);
Array sigmoid(const Array &x);
/* log(1 + eˣ), without overflow. */
Array softplus(const Array &x);
/* The matrix product. */
Array times(const Array &a, const Array &b, bool transpose_a = false, bool transpose_b = false);

/* These keep the axes, with length 1. */
Array sum(const Array &x, const Ints &axes);
Array mean(const Array &x, const Ints &axes);
/* The sum of all elements, of rank 0. */
Array total(const Array &x);
/* Undoes broadcasting in a gradient: sums it to the shape of `input`, in that dtype. */
Array sum_to(const Array &gradient, const Array &input);

/* Of an operator that gives a result and a count, that many slices. Waits for the stream. */
Array counted(const Arrays &made);

/* Indices into `length` places, where a negative one is a fault and does not count from the end. */
Array from_start(const Array &indices, int64_t length);

/* Philox's key and first counter, as the random operators take them. */
struct Draw {
    int64_t seed, offset;
};
/* Takes `blocks` from Paddle's generator of the device. */
Draw draw(int64_t blocks);

} // namespace paddle_devplug::kernels

#endif
