/* uniform, normal and dropout. */
#include "random.h"

#include <devplug/philox.h>

/* uniform and normal differ only in their two parameters. */
enum { LENGTHS, DTYPE, SEED, OFFSET, FIRST, SECOND, OUT };

static dp_status draw_infer(const dp_value *args, dp_tensor *outputs)
{
    return dp_verdict(
        dp_expect_shape_attribute(&args[LENGTHS], (dp_dtype)args[DTYPE].as.integer, &outputs[OUT]));
}

static float fraction_of(uint32_t word)
{
    return (float)(word >> 8) * 0x1p-24F;
}

static const dp_arg_def uniform_args[] = {
    [LENGTHS] = ARG(DP_VALUE_INTS, 0, "shape", "of the result"),
    [DTYPE] = ARG(DP_VALUE_DTYPE, 0, "dtype", "of the result"),
    [SEED] = SEED_ARG,
    [OFFSET] = OFFSET_ARG,
    [FIRST] = VARYING_FLOAT_OPTION("low", 0, "the least result; finite in `dtype`"),
    [SECOND] = VARYING_FLOAT_OPTION("high", 1, "results stay below it; finite in `dtype`"),
    [OUT] = OUTPUT("out", "`shape`, in `dtype`"),
};

static dp_status uniform_reference(const dp_call *call)
{
    const dp_tensor *out = dp_call_tensor(call, OUT);
    const uint64_t seed = (uint64_t)call->args[SEED].as.integer;
    const uint64_t offset = (uint64_t)call->args[OFFSET].as.integer;
    const dp_uniform_range range =
        dp_uniform_range_make(out->dtype, call->args[FIRST].as.real, call->args[SECOND].as.real);
    const int64_t count = dp_tensor_count(out);
    for (int64_t i = 0; i < count; i++) {
        double value;
        if (out->dtype == DP_F64)
            value = fma((double)(dp_philox_long_word(seed, offset, (uint64_t)i) >> 11) * 0x1p-52,
                        range.half_span, range.low);
        else
            value = fmaf(2 * fraction_of(dp_philox_word(seed, offset, (uint64_t)i)),
                         (float)range.half_span, (float)range.low);
        value = value < range.top ? value : range.top;
        dp_set(out, i, value > range.low ? value : range.low);
    }
    return DP_OK;
}

static const dp_op_case uniform_cases[] = {
    CASE("small", "shape=5,67 seed=7"),
    CASE("scalar", "shape= seed=1 offset=3"),
    CASE("empty", "shape=3,0 seed=1"),
    CASE("range", "shape=3,4,64 seed=-81985529216486896 offset=12345 low=-2.3 high=0.7"),
    /* Random123's answer for the counter and key 0 is 6627e8d5 e169c58d bc57ac4c 9b00dbd8. */
    CASE("known_words", "shape=4 seed=0 high=16777216 "
                        "out:expect(6694888,14772677,12343212,10158299):within(0) @dtypes(f32)"),
    CASE("counter_carries", "shape=2,160 seed=5 offset=4294967277"),
    CASE("counter_wraps", "shape=131 seed=5 offset=-9"),
    CASE("below_high", "shape=200 seed=2 low=256 high=258 out:expect(256):within(0) @dtypes(bf16)"),
    CASE("few_values", "shape=200 seed=2 low=-1024 high=-1023.999 @dtypes(f32)"),
    CASE("up_to_zero", "shape=200 seed=3 low=-2e-7 high=0"),
    CASE("no_room", "shape=9 seed=3 low=2 high=2 out:expect(2):within(0)"),
    CASE("widest", "shape=64 seed=4 low=-3e38 high=3e38 @dtypes(f32,bf16)"),
    CASE("long", "shape=3,23001 seed=9 @dtypes(bf16)"),
    BENCHMARK("bandwidth", "shape={8192},8192 seed=1"),
};

const dp_op_def dp_def_uniform = {
    OPERATOR(uniform, uniform_args),
    .doc = "Random numbers from `low` up to `high`, with the same bits on every device, at any "
           "strides.\n\n"
           "Every random operator draws from Philox4x32-10. Its key is `seed`, and block b has the "
           "counter `offset` + b, which wraps at 2⁶⁴, in its first two words and 0 in the others; "
           "low halves come first. *Word* i is word i mod 4 of block ⌊i/4⌋, and *long word* i has "
           "word 2i as its low half and word 2i + 1 as its high half. `devplug/philox.h` has all "
           "of this in C.\n\n"
           "Element i, in row-major order, takes u = ⌊word i / 2⁸⌋·2⁻²⁴. `low` and `high` are "
           "rounded to f32 and then to `dtype`. The result is fma(2u, high/2 − low/2, low) in f32, "
           "rounded to `dtype`, then lowered to the last value below `high` if it is above that, "
           "and raised to `low` if it is below. For f64 all steps are in f64, and u = ⌊long word i "
           "/ 2¹¹⌋·2⁻⁵³. After n elements, advance `offset` by ⌈n/4⌉, or for f64 by ⌈n/2⌉.",
    .dtype_arg = DTYPE,
    .flags = DP_OP_PRIMITIVE,
    .dtypes = dp_real_dtypes,
    .infer = draw_infer,
    .reference = uniform_reference,
    CASES(uniform_cases),
};

static const dp_arg_def normal_args[] = {
    [LENGTHS] = ARG(DP_VALUE_INTS, 0, "shape", "of the result"),
    [DTYPE] = ARG(DP_VALUE_DTYPE, 0, "dtype", "of the result"),
    [SEED] = SEED_ARG,
    [OFFSET] = OFFSET_ARG,
    [FIRST] = VARYING_FLOAT_OPTION("mean", 0, "of the distribution"),
    [SECOND] = VARYING_FLOAT_OPTION("std", 1, "its standard deviation"),
    [OUT] = OUTPUT("out", "`shape`, in `dtype`"),
};

static dp_status normal_reference(const dp_call *call)
{
    const dp_tensor *out = dp_call_tensor(call, OUT);
    const double mean = call->args[FIRST].as.real;
    const double std = call->args[SECOND].as.real;
    const int64_t count = dp_tensor_count(out);
    for (int64_t i = 0; i < count; i++) {
        const uint64_t words =
            dp_philox_long_word((uint64_t)call->args[SEED].as.integer,
                                (uint64_t)call->args[OFFSET].as.integer, (uint64_t)i / 2);
        float pair[2];
        dp_normal_pair((uint32_t)words, (uint32_t)(words >> 32), pair);
        dp_set(out, i,
               out->dtype == DP_F64 ? fma((double)pair[i % 2], std, mean)
                                    : fmaf(pair[i % 2], (float)std, (float)mean));
    }
    return DP_OK;
}

static const dp_op_case normal_cases[] = {
    CASE("small", "shape=5,67 seed=7"),
    CASE("scalar", "shape= seed=1 offset=3"),
    CASE("empty", "shape=3,0 seed=1"),
    CASE("scaled", "shape=3,4,128 seed=-81985529216486896 offset=4294967277 mean=-2.3 std=0.02"),
    CASE("no_spread", "shape=9 seed=3 mean=2 std=0 out:expect(2):within(0)"),
    CASE("long", "shape=3,23001 seed=9 @dtypes(f32)"),
    BENCHMARK("bandwidth", "shape={8192},8192 seed=1"),
};

const dp_op_def dp_def_normal = {
    OPERATOR(normal, normal_args),
    .doc = "Normally distributed numbers, with the same bits on every device, at any strides.\n\n"
           "Elements 2j and 2j + 1, in row-major order, come from the words a = 2j and b = 2j + 1 "
           "that [uniform](#uniform) describes. With u = (⌊a/2⌋ or 1)·2⁻³¹ rounded to f32, r = "
           "√(−2 ln u), negated if a is odd, and θ = b·2⁻³²·π with b read as signed, they take z = "
           "r·cos θ and r·sin θ. `dp_normal_pair` in `devplug/philox.h` is the exact sequence of "
           "f32 steps, which uses no library function but a fused multiply-add and a correctly "
           "rounded root; |z| stays below 6.56. The result is fma(z, std, mean) in f32, rounded to "
           "`dtype`. For f64 only that last step is in f64. After n elements, advance `offset` by "
           "⌈n/4⌉.",
    .dtype_arg = DTYPE,
    .flags = DP_OP_PRIMITIVE,
    .dtypes = dp_real_dtypes,
    .infer = draw_infer,
    .reference = normal_reference,
    CASES(normal_cases),
};

enum { DROPOUT_X, DROPOUT_SEED, DROPOUT_OFFSET, DROPOUT_P, DROPOUT_OUT, DROPOUT_MASK };

static const dp_arg_def dropout_args[] = {
    [DROPOUT_X] = INPUT("x", "any shape"),
    [DROPOUT_SEED] = SEED_ARG,
    [DROPOUT_OFFSET] = OFFSET_ARG,
    [DROPOUT_P] = FLOAT_OPTION("p", 0.5, "the probability that an element is dropped, 0 to 1"),
    [DROPOUT_OUT] = OUTPUT("out", "as x", .may_alias = BIT(DROPOUT_X)),
    [DROPOUT_MASK] = OPTIONAL_OUTPUT("mask", "x's shape, bool: true where an element is kept"),
};

static dp_status dropout_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[DROPOUT_X].as.tensor;
    const double p = args[DROPOUT_P].as.real;
    outputs[DROPOUT_OUT] = dp_shaped_like(x, x->dtype);
    outputs[DROPOUT_MASK] = dp_shaped_like(x, DP_BOOL);
    return dp_verdict((p >= 0 && p <= 1) || dp_refuse("p is %g, but must be from 0 to 1", p));
}

static dp_status dropout_reference(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, DROPOUT_X);
    const double p = call->args[DROPOUT_P].as.real;
    const float scale = (float)(1 / (1 - p));
    const int64_t count = dp_tensor_count(x);
    for (int64_t i = 0; i < count; i++) {
        const uint32_t word =
            dp_philox_word((uint64_t)call->args[DROPOUT_SEED].as.integer,
                           (uint64_t)call->args[DROPOUT_OFFSET].as.integer, (uint64_t)i);
        const bool kept = fraction_of(word) >= (float)p;
        const double scaled = dp_get(x, i) * scale;
        dp_set(dp_call_tensor(call, DROPOUT_OUT), i,
               !kept ? 0 : (x->dtype == DP_F64 ? scaled : (float)scaled));
        dp_set(dp_call_tensor(call, DROPOUT_MASK), i, kept);
    }
    return DP_OK;
}

static const dp_op_case dropout_cases[] = {
    CASE("small", "x=[5,67] seed=7 mask"),
    CASE("scalar", "x=[] seed=1 offset=3 p=0.1 mask"),
    CASE("empty", "x=[3,0] seed=1 mask"),
    CASE("packs", "x=[3,4,64]:edges seed=-81985529216486896 offset=4294967277 p=0.1 mask"),
    CASE("no_mask", "x=[2,256] seed=2 p=0.9"),
    CASE("keeps_all", "x=[130] seed=2 p=0 mask:expect(1)"),
    CASE("drops_all", "x=[130]:edges seed=2 p=1 out:expect(0) mask:expect(0)"),
    /* The first number of the seed 0 is exactly this p. */
    CASE("keeps_at_p", "x=[1] seed=0 p=0.39904642105102539 mask:expect(1)"),
    CASE("drops_below_p", "x=[1] seed=0 p=0.39904645085334778 mask:expect(0)"),
    CASE("long", "x=[3,23001] seed=9 p=0.3 mask @dtypes(bf16)"),
    BENCHMARK("bandwidth", "x=[{8192},8192] seed=1 p=0.1 mask"),
};

const dp_op_def dp_def_dropout = {
    OPERATOR(dropout, dropout_args),
    .doc = "Zeroes random elements and scales the others, with the same bits on every device. An "
           "element is kept where [uniform](#uniform), in f32 and with the same shape, `seed` and "
           "`offset`, is at least `p` rounded to f32. It is then multiplied by 1/(1 − p) rounded "
           "to f32; the product is in f32, or for f64 in f64. The others become 0, even a NaN. The "
           "same call on the gradient of `out` gives the gradient of `x`, so `mask` need not be "
           "stored. After n elements, advance `offset` by ⌈n/4⌉.",
    .dtypes = dp_real_dtypes,
    .infer = dropout_infer,
    .reference = dropout_reference,
    .compose = dp_compose_dropout,
    CASES(dropout_cases),
};
