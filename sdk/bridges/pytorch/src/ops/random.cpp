/* Random tensors. A seed gives the same numbers on every devplug device, but not the CPU's. */
#include "elementwise.h"

#include <ATen/ExpandUtils.h>
#include <ATen/OpMathType.h>

#include <cmath>

namespace torch_devplug
{
namespace
{

using Generator = std::optional<at::Generator>;

Philox draw_words(const Call &call, const Generator &generator, int64_t words)
{
    return draw(generator, call.index(), (words + 3) / 4);
}

/* `op` is uniform, with its bounds, or normal, with its mean and deviation. */
void sample(const Call &call, dp_op op, const Tensor &out, double a, double b,
            const Generator &generator)
{
    const ScalarType dtype = out.scalar_type();
    require_dtype(call, dtype, at::isFloatingType(dtype));
    const int64_t words_each = op == DP_OP_UNIFORM && dtype == at::kDouble ? 2 : 1;
    const Philox philox = draw_words(call, generator, out.numel() * words_each);
    call.run(op, out.sizes(), dtype, philox.seed, philox.offset, a, b, out);
}

/* A temporary in f32, or in f64 if that is what it is made for. */
Value samples(const Call &call, dp_op op, IntArrayRef sizes, ScalarType purpose, double a, double b,
              const Generator &generator)
{
    const Tensor out = call.empty(sizes, purpose == at::kDouble ? at::kDouble : at::kFloat);
    sample(call, op, out, a, b, generator);
    return out;
}

/* Between 0 and 1, and neither of them. */
Value open_unit(const Call &call, const Tensor &model, const Generator &generator)
{
    const ScalarType dtype = model.scalar_type();
    const double least = dtype == at::kDouble ? 0x1p-54 : 0x1p-25;
    return samples(call, DP_OP_UNIFORM, model.sizes(), dtype, least, 1, generator);
}

Tensor in_place(Call &call)
{
    const Tensor &self = call.given();
    return call.result(self.sizes(), self.scalar_type());
}

Tensor floats_in_place(Call &call)
{
    require_dtype(call, call.given().scalar_type(), call.given().is_floating_point());
    return in_place(call);
}

/* Waits for the device. */
bool all_true(const Value &conditions)
{
    return conditions.tensor().all().item<bool>();
}

void uniform(Call &call, const Tensor &self, double from, double to, const Generator &generator)
{
    TORCH_CHECK(from <= to, "uniform_ expects to return a [from, to) range, but found from=", from,
                " > to=", to);
    checked_number(from, self.scalar_type());
    checked_number(to, self.scalar_type());
    sample(call, DP_OP_UNIFORM, in_place(call), from, to, generator);
}

void normal_in_place(Call &call, const Tensor & /*self*/, double mean, double std,
                     const Generator &generator)
{
    TORCH_CHECK(std >= 0, "normal expects std >= 0.0, but found std ", std);
    sample(call, DP_OP_NORMAL, in_place(call), mean, std, generator);
}

void normal(Call &call, const Operand &mean, const Operand &std, const Generator &generator)
{
    const Elementwise map(call, {mean, std}, own_dtype(mean.isTensor() ? mean : std), FLOATS_ONLY);
    const Value deviation = map.wide(std);
    if (std.isTensor()) {
        TORCH_CHECK(all_true(deviation >= 0), "normal expects all elements of std >= 0.0");
    } else {
        TORCH_CHECK(std.toDouble() >= 0, "normal expects std >= 0.0, but found std ", std);
    }
    /* Beside a number for `std`, the mean is broadcast to `out`. */
    const Tensor &out = call.given();
    const bool spreads =
        out.defined() && !std.isTensor() && at::is_expandable_to(map.geometry.sizes, out.sizes());
    const IntArrayRef sizes = spreads ? out.sizes() : map.geometry.sizes;
    const Value standard = samples(call, DP_OP_NORMAL, sizes, map.dtype, 0, 1, generator);
    (standard * deviation + map.wide(mean)).write(call.result(sizes, map.dtype, {}, MAY_CAST));
}

void log_normal(Call &call, const Tensor &self, double mean, double std, const Generator &generator)
{
    TORCH_CHECK(std > 0, "log_normal_ expects std > 0.0, but found std=", std);
    const Tensor out = floats_in_place(call);
    exp(samples(call, DP_OP_NORMAL, self.sizes(), self.scalar_type(), mean, std, generator))
        .write(out);
}

void exponential(Call &call, const Tensor &self, double rate, const Generator &generator)
{
    TORCH_CHECK(rate > 0, "exponential_ expects lambda > 0.0, but found lambda=", rate);
    const Tensor out = floats_in_place(call);
    (log(open_unit(call, self, generator)) / -rate).write(out);
}

void cauchy(Call &call, const Tensor &self, double median, double sigma, const Generator &generator)
{
    TORCH_CHECK(sigma > 0, "cauchy_ expects sigma > 0.0, but found sigma=", sigma);
    const Tensor out = floats_in_place(call);
    const Value angle = (open_unit(call, self, generator) - 0.5) * M_PI;
    (Step(DP_OP_TAN, angle) * sigma + median).write(out);
}

void geometric(Call &call, const Tensor &self, double p, const Generator &generator)
{
    TORCH_CHECK(0 < p && p < 1, "geometric_ expects p to be in (0, 1), but got p=", p);
    Step(DP_OP_CEIL, log(open_unit(call, self, generator)) / std::log1p(-p)).write(in_place(call));
}

void write_bernoulli(const Call &call, const Operand &p, const Generator &generator,
                     const Tensor &out)
{
    const ScalarType dtype = p.isTensor() ? at::toOpMathType(own_dtype(p)) : at::kFloat;
    require_dtype(call, dtype, at::isFloatingType(dtype));
    Value chance = value_of(p, dtype);
    if (const std::optional<Scalar> &number = chance.number()) {
        TORCH_CHECK(0 <= number->toDouble() && number->toDouble() <= 1,
                    "bernoulli_ expects p to be in [0, 1], but got p=", number->toDouble());
    } else {
        TORCH_CHECK(all_true(clip(chance, 0, 1) == chance),
                    "bernoulli expects all elements of p to be in [0, 1]");
        chance = chance.tensor().expand(out.sizes());
    }
    (samples(call, DP_OP_UNIFORM, out.sizes(), dtype, 0, 1, generator) < chance).write(out);
}

void bernoulli_in_place(Call &call, const Tensor & /*self*/, const Operand &p,
                        const Generator &generator)
{
    write_bernoulli(call, p, generator, in_place(call));
}

void bernoulli_out(Call &call, const Operand &p, const Generator &generator)
{
    write_bernoulli(call, p, generator,
                    call.result(p.toTensor().sizes(), call.given().scalar_type()));
}

/* 64 random bits for each element, from draws in f32, which every device has. */
Value random_words(const Call &call, IntArrayRef sizes, const Generator &generator)
{
    constexpr int64_t RADIX = 1 << 24;
    const auto digit = [&] {
        return samples(call, DP_OP_UNIFORM, sizes, at::kFloat, 0, RADIX, generator).to(at::kLong);
    };
    Value words = digit();
    for (int more = 0; more < 2; more++)
        words = words * RADIX + digit();
    return words;
}

/* The dtype holds every whole number below 2 to this power. */
int whole_digits(ScalarType dtype)
{
    switch (dtype) {
#define DIGITS(type, name)                                                                         \
    case ScalarType::name:                                                                         \
        return std::numeric_limits<type>::digits;
        AT_FORALL_SCALAR_TYPES_AND3(Bool, Half, BFloat16, DIGITS)
#undef DIGITS
    default:
        throw Declined(c10::str("the bridge draws no whole numbers in ", dtype));
    }
}

/* The nearest number on that side which the dtype holds, so that no draw rounds out of range. */
int64_t held_bound(int64_t bound, bool is_upper, ScalarType dtype)
{
    const char *name = is_upper ? "to - 1" : "from";
    const int digits = whole_digits(dtype);
    if (!at::isFloatingType(dtype)) {
        const int64_t most = INT64_MAX >> (63 - digits);
        const int64_t least = dtype == at::kByte || dtype == at::kBool ? 0 : -most - 1;
        TORCH_CHECK(least <= bound && bound <= most, name, " is out of bounds for ", dtype);
        return bound;
    }
    const double size = std::abs(static_cast<double>(bound));
    TORCH_CHECK(dtype != at::kHalf || size <= std::numeric_limits<at::Half>::max(), name,
                " is out of bounds for ", dtype);
    const int lost_bits = std::max(std::ilogb(std::max(size, 1.0)) + 1 - digits, 0);
    const int64_t lost = (int64_t{1} << lost_bits) - 1;
    return (is_upper ? bound : std::min(bound, INT64_MAX - lost) + lost) & ~lost;
}

void random_from(Call &call, const Tensor &self, int64_t from, std::optional<int64_t> to,
                 const Generator &generator)
{
    const ScalarType dtype = self.scalar_type();
    TORCH_CHECK(!to || from < *to,
                "random_ expects 'from' to be less than 'to', but got from=", from,
                " >= to=", to.value_or(0));
    const int64_t most = (INT64_MAX >> (63 - whole_digits(dtype))) + at::isFloatingType(dtype);
    const int64_t first = held_bound(from, false, dtype);
    const int64_t last = held_bound(to ? *to - 1 : most, true, dtype);
    TORCH_CHECK(first <= last, "random_ found no ", dtype, " in its range, which starts at ", from);
    /* From 2⁶³ on the count is negative, and the words must be read as unsigned too. */
    const auto count = static_cast<int64_t>(static_cast<uint64_t>(last) - first + 1);
    const Value words = random_words(call, self.sizes(), generator);
    const Step offsets = count > 0 ? Step(DP_OP_REMAINDER, words, count)
                                   : where((words < 0) & (words >= count), words - count, words);
    (first == 0 ? offsets : offsets + first).write(in_place(call));
}

void random_to(Call &call, const Tensor &self, int64_t to, const Generator &generator)
{
    random_from(call, self, 0, to, generator);
}

void random_any(Call &call, const Tensor &self, const Generator &generator)
{
    random_from(call, self, 0, std::nullopt, generator);
}

void randperm(Call &call, int64_t count, const Generator &generator)
{
    TORCH_CHECK(count >= 0, "n must be non-negative, got ", count);
    const ScalarType dtype = call.given().scalar_type();
    TORCH_CHECK(count - 1 - at::isFloatingType(dtype) <= INT64_MAX >> (63 - whole_digits(dtype)),
                "n cannot be ", count, " for ", dtype, " type, which does not hold n - 1");
    const Tensor keys = random_words(call, {count}, generator).tensor();
    const Tensor order = call.empty({count}, at::kLong);
    call.run(DP_OP_SORT, keys, 0, false, call.empty({count}, at::kLong), order);
    copy_on_device(call.result({count}, dtype), order);
}

void multinomial(Call &call, const Tensor &self, int64_t count, bool replacement,
                 const Generator &generator)
{
    TORCH_CHECK(self.dim() == 1 || self.dim() == 2, "prob_dist must be 1 or 2 dim");
    TORCH_CHECK(
        self.is_floating_point(),
        "multinomial only supports floating-point dtypes for input, got: ", self.scalar_type());
    TORCH_CHECK(count > 0, "cannot sample n_sample <= 0 samples");
    TORCH_CHECK(replacement || count <= self.size(-1),
                "cannot sample n_sample > prob_dist.size(-1) samples without replacement");
    Ints sizes(self.sizes());
    sizes.back() = count;
    const Tensor out = call.result(sizes, at::kLong);
    const Philox philox = draw_words(call, generator, 2 * out.numel());
    call.run(DP_OP_MULTINOMIAL, self, philox.seed, philox.offset, count, replacement, out);
}

void dropout(Call &call, const Tensor &input, double p, std::optional<bool> train)
{
    TORCH_CHECK(0 <= p && p <= 1, "dropout probability has to be between 0 and 1, but got ", p);
    const Tensor out = call.result_like(input, input.scalar_type());
    const Tensor mask = call.result_like(input, at::kBool);
    if (!train.value_or(true)) {
        copy_on_device(out, input);
        return call.run(DP_OP_FULL, true, mask.sizes(), at::kBool, mask);
    }
    const Philox philox = draw_words(call, std::nullopt, input.numel());
    call.run(DP_OP_DROPOUT, input, philox.seed, philox.offset, p, out, mask);
}

void dropout_backward(Call &call, const Operand &grad, const Operand &mask, double scale)
{
    const Elementwise map(call, {grad, mask}, TO_FLOAT);
    if (own_dtype(mask) == at::kBool)
        map.give(where(value_of(mask, at::kBool), map[grad] * scale, 0));
    else
        map.give(map.wide(grad) * map.wide(mask) * scale);
}

const Kernels kernels{
    {"uniform_", uniform},
    {"normal_", normal_in_place},
    {"normal.Tensor_float normal.Tensor_float_out normal.float_Tensor normal.float_Tensor_out "
     "normal.Tensor_Tensor normal.Tensor_Tensor_out",
     normal},
    {"log_normal_", log_normal},
    {"exponential_", exponential},
    {"cauchy_", cauchy},
    {"geometric_", geometric},
    {"bernoulli_.float bernoulli_.Tensor", bernoulli_in_place},
    {"bernoulli.out", bernoulli_out},
    {"random_.from", random_from},
    {"random_.to", random_to},
    {"random_", random_any},
    {"randperm.generator_out", randperm},
    {"multinomial multinomial.out", multinomial},
    {"native_dropout", dropout},
    {"native_dropout_backward", dropout_backward},
};

} // namespace
} // namespace torch_devplug
