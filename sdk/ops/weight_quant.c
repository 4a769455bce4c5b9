/* weight_quant. */
#include "weights.h"

enum { W, BITS, GROUP, Q, SCALE };

static const dp_arg_def quant_args[] = {
    [W] = INPUT("w", "[N, K]"),
    [BITS] = WEIGHT_BITS_ARG,
    [GROUP] = WEIGHT_GROUP_OPTION,
    [Q] = OUTPUT("q", WEIGHT_Q_DOC),
    [SCALE] = OUTPUT("scale", WEIGHT_SCALE_DOC),
};

static dp_status quant_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *w = args[W].as.tensor;
    const dp_weight_format format = {args[BITS].as.integer, args[GROUP].as.integer};
    if (!dp_expect_rank("w", w, 2, 2) || !dp_expect_weight_format(format))
        return DP_ERROR_INVALID_ARGUMENT;
    outputs[Q] = dp_weight_q_for(format, w->shape[0], w->shape[1]);
    outputs[SCALE] = dp_weight_scales_for(format, w->shape[0], w->shape[1]);
    return DP_OK;
}

/* A row is written in rising order, so a low nibble comes before its high one. */
static void put_weight(const dp_tensor *q, int64_t bits, int64_t k, int64_t value)
{
    if (bits == 8)
        dp_set_int(q, k, value);
    else
        dp_set_int(q, k / 2, k % 2 ? dp_get_int(q, k / 2) + (value & 15) * 16 : value & 15);
}

static float quantise_group(const dp_tensor *w, const dp_tensor *q, int64_t bits, int64_t first,
                            int64_t end)
{
    const float largest = dp_weight_largest(bits);
    double amax = 0;
    for (int64_t k = first; k < end; k++)
        amax = dp_larger_magnitude(amax, dp_get(w, k));
    const float share = (float)amax / largest;
    const float scale = share == 0 ? 1 : share;
    for (int64_t k = first; k < end; k++) {
        const int64_t value = dp_truncate(nearbyintf((float)dp_get(w, k) / scale));
        put_weight(q, bits, k, dp_clamp_int(value, -(int64_t)largest, (int64_t)largest));
    }
    return scale;
}

static dp_status quant_reference(const dp_call *call)
{
    const dp_value *args = call->args;
    const dp_tensor *scales = args[SCALE].as.tensor;
    const int64_t group = args[GROUP].as.integer;
    for (int64_t number = 0; number < dp_tensor_count(scales); number++) {
        const dp_tensor w = dp_view_row(args[W].as.tensor, number / scales->shape[1]);
        const dp_tensor q = dp_view_row(args[Q].as.tensor, number / scales->shape[1]);
        const int64_t first = number % scales->shape[1] * group;
        const int64_t end = first + dp_clamp_int(w.shape[0] - first, 0, group);
        dp_set(scales, number, quantise_group(&w, &q, args[BITS].as.integer, first, end));
    }
    return DP_OK;
}

#define BOTH(name, text) CASE(name "_8", text " bits=8"), CASE(name "_4", text " bits=4")

static const dp_op_case quant_cases[] = {
    BOTH("small", "w=[5,256]"),
    BOTH("partial", "w=[3,576]:normal(0,0.02)"),
    BOTH("odd", "w=[4,333] group=32"),
    BOTH("odd_group", "w=[3,50] group=7"),
    BOTH("single", "w=[6,5] group=1"),
    BOTH("whole_rows", "w=[3,4104] group=1099511627776"),
    BOTH("edges", "w=[100,4]:edges group=2"),
    BOTH("zeros", "w=[2,130]:values(0,-0.0) q:expect(0) scale:expect(1)"),
    CASE("known_8",
         "w=[1,6]:values(-254,1,3,5,100,-0.0) bits=8 q:expect(-127,0,2,2,50,0) scale:expect(2)"),
    CASE("known_4", "w=[1,5]:values(3.5,-0.5,0.25,-1.25,-14) bits=4 group=4 q:expect(247,224,9) "
                    "scale:expect(0.5,2)"),
    CASE("many_rows", "w=[70000,2] bits=4 @dtypes(bf16)"),
    CASE("no_rows", "w=[0,128] bits=8"),
    CASE("no_columns", "w=[3,0] bits=4"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31", "w=[8,32896] bits=8 @rows(65536) @dtypes(bf16)"),
    BENCHMARK("int8", "w=[{28672},4096] bits=8"),
    BENCHMARK("int4", "w=[{28672},4096] bits=4"),
};

const dp_op_def dp_def_weight_quant = {
    OPERATOR(weight_quant, quant_args),
    .doc = "Symmetric integer weights for [weight_only_linear](#weight_only_linear). For each "
           "group, scale = amax/127 with 8 bits and amax/7 with 4, "
           "or 1 if that is 0. q is w/scale, rounded to nearest even and kept within ±127 or ±7. "
           "Both are f32 divisions, so every device gives the same bits. "
           "A row's last group may be partial. A NaN or an infinity goes into its group's scale, "
           "and that group's q is 0.\n\n"
           "With 4 bits, byte j of a row has element 2j in its low half and element 2j + 1 in its "
           "high half, each in two's complement. If K is odd, the last half is 0.",
    .dtypes = dp_float_dtypes,
    .infer = quant_infer,
    .reference = quant_reference,
    .compose = dp_compose_weight_quant,
    CASES(quant_cases),
};
