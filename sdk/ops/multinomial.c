/* multinomial. */
#include "random.h"

#include <devplug/philox.h>

#include <inttypes.h>
#include <stdlib.h>

enum { X, SEED, OFFSET, NUM_SAMPLES, REPLACEMENT, OUT };
enum { MAX_WEIGHTS = 1 << 24 };

static const dp_arg_def multinomial_args[] = {
    [X] = INPUT("x", "[..., V]: weights, which need not sum to 1; V is 1 to 2²⁴"),
    [SEED] = SEED_ARG,
    [OFFSET] = OFFSET_ARG,
    [NUM_SAMPLES] = INT_OPTION("num_samples", 1, "draws from each row"),
    [REPLACEMENT] = BOOL_OPTION("replacement", 0, "whether a row may give an index again"),
    [OUT] = OUTPUT("out", "i64 [..., num_samples], in the order drawn"),
};

static dp_status multinomial_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    const int64_t samples = args[NUM_SAMPLES].as.integer;
    if (!dp_expect_rank("x", x, 1, DP_MAX_RANK))
        return DP_ERROR_INVALID_ARGUMENT;
    const int64_t count = dp_last_length(x);
    outputs[OUT] = dp_shaped_like(x, DP_I64);
    outputs[OUT].shape[x->rank - 1] = samples;
    return dp_verdict(
        ((count >= 1 && count <= MAX_WEIGHTS) ||
         dp_refuse("x has rows of %" PRId64 " weights; they take 1 to %d", count, MAX_WEIGHTS)) &&
        (samples >= 0 || dp_refuse("num_samples is negative: %" PRId64, samples)) &&
        (samples <= count || args[REPLACEMENT].as.integer ||
         dp_refuse("num_samples is %" PRId64
                   ", but without replacement a row of x has only %" PRId64 " to give",
                   samples, count)));
}

/* Makes integers of the weights whose entry in `wholes` is not 0 yet, and returns their sum. */
static uint64_t scale_weights(const dp_tensor *row, uint64_t *wholes)
{
    const int64_t count = row->shape[0];
    double largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = wholes[i] ? fmax(largest, dp_get(row, i)) : largest;
    int exponent;
    frexp(largest, &exponent);
    uint64_t total = 0;
    for (int64_t i = 0; i < count; i++) {
        if (wholes[i])
            wholes[i] = (uint64_t)fmax(1, ldexp(dp_get(row, i), dp_weight_bits(count) - exponent));
        total += wholes[i];
    }
    return total;
}

/* False for a row that deserves a fault. */
static bool draw_row(const dp_call *call, int64_t index, uint64_t *wholes)
{
    const dp_tensor row = dp_view_row(dp_call_tensor(call, X), index);
    const int64_t samples = call->args[NUM_SAMPLES].as.integer;
    for (int64_t i = 0; i < row.shape[0]; i++) {
        const double weight = dp_get(&row, i);
        if (weight < 0 || !isfinite(weight))
            return false;
        wholes[i] = weight > 0;
    }
    uint64_t total = 0;
    for (int64_t draw = index * samples; draw < (index + 1) * samples; draw++) {
        if (total >> (dp_weight_bits(row.shape[0]) - DP_WEIGHT_SLACK_BITS) == 0)
            total = scale_weights(&row, wholes);
        if (total == 0)
            return false;
        const uint64_t random =
            dp_philox_long_word((uint64_t)call->args[SEED].as.integer,
                                (uint64_t)call->args[OFFSET].as.integer, (uint64_t)draw);
        uint64_t target = (uint64_t)((unsigned __int128)random * total >> 64);
        int64_t pick = 0;
        for (; pick < row.shape[0] - 1 && target >= wholes[pick]; pick++)
            target -= wholes[pick];
        dp_set_int(dp_call_tensor(call, OUT), draw, pick);
        if (!call->args[REPLACEMENT].as.integer) {
            total -= wholes[pick];
            wholes[pick] = 0;
        }
    }
    return true;
}

static dp_status multinomial_reference(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, X);
    uint64_t *wholes = calloc((size_t)dp_last_length(x), sizeof *wholes);
    if (!wholes)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "the host has no room for a row of weights");
    for (int64_t row = dp_count_axes(x, 0, x->rank - 1); row-- > 0;)
        if (!draw_row(call, row, wholes))
            dp_call_fault(call, DP_FAULT_WEIGHT);
    free(wholes);
    return DP_OK;
}

static const dp_op_case multinomial_cases[] = {
    CASE("small", "x=[5,67]:uniform(0,1):fixed seed=7 num_samples=3"),
    CASE("one_row", "x=[1031]:uniform(0,100):fixed seed=-81985529216486896 offset=4294967295"),
    CASE("one_weight", "x=[2,3,1]:uniform(1,2):fixed seed=1 out:expect(0)"),
    CASE("empty", "x=[0,4]:fixed seed=1"),
    CASE("no_samples", "x=[2,4]:uniform(0,1):fixed seed=1 num_samples=0"),
    CASE("replacement", "x=[3,40]:uniform(0,1):fixed seed=2 num_samples=301 replacement=true"),
    CASE("permutation", "x=[2,70]:uniform(0.5,8):fixed seed=3 num_samples=70"),
    CASE("skips_zeros", "x=[2,600]:values(0,-0.0):put(599,601,3):fixed seed=4 num_samples=2 "
                        "replacement=true out:expect(599,599,0,0)"),
    CASE("wide_range", "x=[4,5]:values(1e-20,1e38,1e-39,1,1e19):fixed seed=5 num_samples=5 "
                       "out:expect(1,4,3,0,2) @dtypes(f32,bf16,f64)"),
    CASE("subnormal", "x=[8,6]:values(6e-8,2e-7,0,1e-6):fixed seed=6 num_samples=3 @dtypes(f16)"),
    CASE("tiny", "x=[8,6]:values(5e-324,2e-323,0,1e-322):fixed seed=6 num_samples=3 @dtypes(f64)"),
    CASE("long", "x=[2,40008]:uniform(0,1):fixed seed=8 @dtypes(f32,bf16)"),
    CASE("long_draws", "x=[1,20001]:uniform(0,1):put(9000,9002,1e30):fixed seed=9 num_samples=6 "
                       "@dtypes(f32)"),
    CASE("long_replacement",
         "x=[1,9000]:uniform(0,1):fixed seed=9 num_samples=40 replacement=true @dtypes(f16)"),
    CASE("negative", "x=[2,67]:uniform(0,1):put(80,81,-1):fixed seed=1 @fault(weight)"),
    CASE("nan", "x=[2,67]:uniform(0,1):put(133,134,nan):fixed seed=1 @fault(weight)"),
    CASE("infinite", "x=[2,67]:uniform(0,1):put(0,1,inf):fixed seed=1 @fault(weight)"),
    CASE("all_zero", "x=[2,67]:uniform(0,1):put(67,134,0):fixed seed=1 @fault(weight)"),
    CASE("too_few", "x=[2,6]:values(1,0,2):fixed seed=1 num_samples=5 @fault(weight)"),
    BENCHMARK("vocabulary", "x=[{128},131072]:uniform(0,1) seed=1"),
};

const dp_op_def dp_def_multinomial = {
    OPERATOR(multinomial, multinomial_args),
    .doc = "Draws indices from each row, in proportion to its weights, with the same result on "
           "every device. A weight that is negative, infinite or NaN is a fault, and so is a row "
           "of zeros or, without replacement, one with fewer than `num_samples` weights above 0."
           "\n\n"
           "The weights become integers, so that no order of addition matters. With b = 62 − "
           "⌊log₂ V⌋, they are multiplied by the power of two that puts the largest in [2ᵇ⁻¹, 2ᵇ) "
           "and rounded down, but a weight above 0 to at least 1. Element i of `out`, in row-major "
           "order, is the first index whose running sum exceeds ⌊total·r/2⁶⁴⌋, where r is the long "
           "word i that [uniform](#uniform) describes. Without replacement that weight then counts "
           "as 0, and whenever the total is below 2ᵇ⁻⁸ the remaining weights are made into "
           "integers anew. After n draws in all, advance `offset` by ⌈n/2⌉.",
    .flags = DP_OP_PRIMITIVE,
    .dtypes = dp_real_dtypes,
    .infer = multinomial_infer,
    .reference = multinomial_reference,
    CASES(multinomial_cases),
};
