/* Random tensors and dropout, drawn from Paddle's generator of the device. */
#include "kernel.h"

#include <paddle/phi/kernels/bernoulli_kernel.h>
#include <paddle/phi/kernels/dropout_grad_kernel.h>
#include <paddle/phi/kernels/dropout_kernel.h>
#include <paddle/phi/kernels/exponential_kernel.h>
#include <paddle/phi/kernels/gaussian_kernel.h>
#include <paddle/phi/kernels/multinomial_kernel.h>
#include <paddle/phi/kernels/randint_kernel.h>
#include <paddle/phi/kernels/randperm_kernel.h>
#include <paddle/phi/kernels/top_p_sampling_kernel.h>
#include <paddle/phi/kernels/truncated_gaussian_random_kernel.h>
#include <paddle/phi/kernels/uniform_inplace_kernel.h>
#include <paddle/phi/kernels/uniform_kernel.h>

namespace paddle_devplug::kernels
{
namespace
{

/* A seed of 0 means the generator's. */
Draw draw_words(int64_t words, int64_t seed = 0)
{
    return seed ? Draw{seed, 0} : draw((words + 3) / 4);
}

Array uniform(List shape, dp_dtype dtype, double low, double high, int64_t seed = 0)
{
    const Draw state = draw_words(product(shape) * (dtype == DP_F64 ? 2 : 1), seed);
    return compute(DP_OP_UNIFORM,
                   {shape, dp_dtype_value(dtype), state.seed, state.offset, low, high});
}

Array normal(List shape, dp_dtype dtype, double mean, double spread, int64_t seed)
{
    const Draw state = draw_words(product(shape), seed);
    return compute(DP_OP_NORMAL,
                   {shape, dp_dtype_value(dtype), state.seed, state.offset, mean, spread});
}

/* Below 2⁶⁰, and made without f64, which a device may lack. */
Array integers(List shape)
{
    constexpr int64_t PART = 1 << 20;
    const Array parts = uniform(joined({3}, shape), DP_F32, 0, PART).as(DP_I64);
    return (parts.select(0, 0) * PART + parts.select(0, 1)) * PART + parts.select(0, 2);
}

void uniform_inplace(In x, double low, double high, int64_t seed, int64_t diagonal, int64_t step,
                     double value, Out out)
{
    const Array result = uniform(x.shape(), x.dtype(), low, high, seed);
    if (diagonal > 0)
        result.flat().narrow(0, 0, diagonal, step + 1).assign(full({}, value, x.dtype()));
    out.set(result);
}

/* Winitzki's approximation, and then Newton's method. */
Array inverse_erf(In y)
{
    constexpr double A = 0.147;
    const Array logarithm = compute(DP_OP_LOG1P, {-y * y});
    const Array term = logarithm * 0.5 + 2 / (M_PI * A);
    Array x = sign(y) * sqrt(abs(sqrt(term * term - logarithm / A) - term));
    for (int i = 0; i < 2; i++)
        x = x - (compute(DP_OP_ERF, {x}) - y) * exp(x * x) / M_2_SQRTPI;
    return x;
}

void truncated_normal(List shape, double mean, double spread, int64_t seed, double low, double high,
                      Type type, Out out)
{
    if (spread == 0)
        return out.set(full(shape, mean, dtype_of(type)));
    /* Away from ±1, where the inverse is infinite. */
    const auto end = [&](double value) {
        return std::clamp(std::erf((value - mean) / spread / M_SQRT2), -1 + 0x1p-23, 1 - 0x1p-23);
    };
    const Array standard = inverse_erf(uniform(shape, DP_F32, end(low), end(high), seed));
    out.set(clip(standard * (M_SQRT2 * spread) + mean, low, high).as(dtype_of(type)));
}

void randint(int64_t low, int64_t high, List shape, Type type, Out out)
{
    expect(low < high, "randint: low must be below high.");
    out.set((compute(DP_OP_REMAINDER, {integers(shape), high - low}) + low).as(dtype_of(type)));
}

void randperm(int64_t count, Type type, Out out)
{
    out.set(compute_some(DP_OP_SORT, {integers({count})}, {true, true})[1].as(dtype_of(type)));
}

void bernoulli(In x, Out out)
{
    out.set((uniform(x.shape(), x.dtype(), 0, 1) < x).as(x.dtype()));
}

void multinomial(In x, Number samples, bool replacement, Out out)
{
    const Draw state = draw_words(2 * product(x.shape(0, x.rank() - 1)) * samples.to<int64_t>());
    out.set(DP_OP_MULTINOMIAL, {x, state.seed, state.offset, samples.to<int64_t>(), replacement});
}

void dropout(In x, In seed_tensor, Number probability, bool is_test, Text mode, int64_t seed,
             bool fix_seed, Out out, Out mask)
{
    const auto p = probability.to<double>();
    const bool upscale = mode == "upscale_in_train";
    if (is_test)
        return out.set(upscale ? x : x * (1 - p));
    const Draw state = seed_tensor ? Draw{seed_tensor.item().to<int64_t>(), 0}
                       : fix_seed  ? Draw{seed, 0}
                                   : draw_words(x.count());
    const Arrays made = compute_some(DP_OP_DROPOUT, {x, state.seed, state.offset, p}, {true, true});
    mask.set(made[1].as(DP_U8));
    out.set(upscale ? made[0] : where(made[1], x, 0));
}

void dropout_grad(In mask, In dout, Number probability, bool is_test, Text mode, Out dx)
{
    const auto p = probability.to<double>();
    const bool upscale = mode == "upscale_in_train";
    if (is_test)
        dx.set(upscale ? dout : dout * (1 - p));
    else
        dx.set(where(mask.as(DP_BOOL), upscale && p < 1 ? dout * (1 / (1 - p)) : dout, 0));
}

void exponential(In x, double rate, Out out)
{
    out.set(compute(DP_OP_LOG1P, {-uniform(x.shape(), x.dtype(), 0, 1)}) / -rate);
}

void top_p_sampling(In x, In p, In threshold, In row_seeds, int64_t seed, int64_t k, Text mode,
                    Out scores, Out ids, Out top_scores, Out top_ids)
{
    need(!threshold, "the argument threshold is not supported");
    need(!row_seeds, "the argument topp_seed is not supported, only seed");
    need(mode == "truncated", "only the mode truncated is supported");
    const Draw state = seed == -1 ? draw_words(x.size(0)) : Draw{seed, 0};
    const Array u =
        compute(DP_OP_UNIFORM, {x.shape(0, 1), dp_dtype_value(DP_F32), state.seed, state.offset});
    const Array chosen = compute(DP_OP_TOP_P_SAMPLING, {x, p.as(DP_F32).flat(), u}).unsqueeze(1);
    const Arrays top = compute_some(DP_OP_TOPK, {x, k}, {true, true});
    scores.set(DP_OP_TAKE_ALONG_AXIS, {x, chosen});
    ids.set(chosen);
    top_scores.set(top[0]);
    top_ids.set(top[1]);
}

const Registration KERNELS[] = {
    KERNEL(uniform, Uniform, REALS,
           [](List shape, Type type, Number low, Number high, int64_t seed, Out out) {
               out.set(uniform(shape, dtype_of(type), low.to<double>(), high.to<double>(), seed));
           }),
    KERNEL(uniform_inplace, UniformInplace, REALS, uniform_inplace),
    KERNEL(gaussian, Gaussian, REALS,
           [](List shape, double mean, double spread, int64_t seed, Type type, Out out) {
               out.set(normal(shape, dtype_of(type), mean, spread, seed));
           }),
    KERNEL(gaussian_inplace, GaussianInplace, REALS,
           [](In x, double mean, double spread, int64_t seed, Out out) {
               out.set(normal(x.shape(), x.dtype(), mean, spread, seed));
           }),
    KERNEL(truncated_gaussian_random, TruncatedGaussianRandom, FLOATS, truncated_normal),
    KERNEL(randint, Randint, NUMBERS, randint),
    KERNEL(randperm, Randperm, NUMBERS, randperm),
    FORMULA(bernoulli, Bernoulli, REALS, bernoulli),
    KERNEL(multinomial, Multinomial, REALS, multinomial),
    KERNEL(dropout, DropoutRaw, REALS, dropout),
    KERNEL(dropout_grad, DropoutGradRaw, REALS, dropout_grad),
    FORMULA(exponential, Exponential, REALS, exponential),
    KERNEL(top_p_sampling, TopPSampling, FLOATS, top_p_sampling),
};

} // namespace
} // namespace paddle_devplug::kernels
