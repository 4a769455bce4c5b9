/* fused_moe. */
#include "activation.h"
#include "moe_route.h"
#include "product.h"

#include <stdlib.h>

enum { X, GATE, W1, W2, K, RENORMALIZE, OUT };

static const dp_arg_def moe_args[] = {
    [X] = INPUT("x", "[T, D]"),
    [GATE] = INPUT("gate", "[T, E], in f32 or x's dtype: the router's logits"),
    [W1] = INPUT("w1", "[E, 2F, D]: the rows that give the gates, then the values"),
    [W2] = INPUT("w2", "[E, D, F]"),
    [K] = MOE_K_ARG,
    [RENORMALIZE] = MOE_RENORMALIZE_OPTION,
    [OUT] = OUTPUT("out", "as x"),
};

static dp_status moe_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_tensor *gate = args[GATE].as.tensor;
    const dp_tensor *w1 = args[W1].as.tensor;
    const dp_tensor *w2 = args[W2].as.tensor;
    outputs[OUT] = dp_shaped_like(x, x->dtype);
    return dp_verdict(
        dp_expect_rank("x", x, 2, 2) && dp_moe_expect_logits("gate", gate, args[K].as.integer) &&
        dp_expect_dtype("gate", gate, DP_F32, x->dtype) &&
        dp_expect_shape("gate", gate, SHAPE(x->shape[0], gate->shape[1]),
                        "with a row for each token of x") &&
        dp_expect_rank("w1", w1, 3, 3) && dp_expect_same_dtype("w1", w1, "x", x) &&
        dp_expect_same_dtype("w2", w2, "x", x) &&
        dp_expect_shape("w1", w1, SHAPE(gate->shape[1], w1->shape[1] / 2 * 2, x->shape[1]),
                        "with gate's experts, an even number of rows and x's width") &&
        dp_expect_shape("w2", w2, SHAPE(w1->shape[0], x->shape[1], w1->shape[1] / 2),
                        "to lead back from w1's gates to x's width"));
}

/* A number, and how far the steps that lead to it may have taken it. */
typedef struct estimate {
    double value;
    double error;
} estimate;

static estimate rounded(estimate number, dp_dtype dtype)
{
    const double share = ldexp(1, -1 - dp_dtype_fraction_bits(dtype));
    const double subnormal = dtype == DP_F16 ? 0x1p-25 : 0;
    return (estimate){number.value,
                      number.error + (fabs(number.value) + number.error) * share + subnormal};
}

static estimate dot(const dp_tensor *matrices, int64_t row, const estimate *vector, dp_dtype dtype)
{
    const dp_tensor weights = dp_view_row(matrices, row);
    const double share = dp_sum_error(weights.shape[0]);
    estimate sum = {0, 0};
    for (int64_t i = 0; i < weights.shape[0]; i++) {
        const double weight = dp_get(&weights, i);
        sum.value += weight * vector[i].value;
        sum.error += fabs(weight) * (vector[i].error + fabs(vector[i].value) * share);
    }
    return rounded(sum, dtype);
}

static estimate times(estimate a, estimate b)
{
    return (estimate){a.value * b.value,
                      fabs(a.value) * b.error + fabs(b.value) * a.error + a.error * b.error};
}

static estimate silu(estimate gate)
{
    const double steepest = 1.1;
    const double value = dp_silu(gate.value);
    return (estimate){value, steepest * gate.error + fabs(value) * dp_exp_error(gate.value)};
}

/* One token's vectors. */
typedef struct vectors {
    estimate *x;
    estimate *hidden;
    estimate *sums;
} vectors;

static void add_expert(const dp_value *args, dp_dtype dtype, int64_t expert, estimate weight,
                       vectors token)
{
    const dp_tensor *w1 = args[W1].as.tensor;
    const dp_tensor *w2 = args[W2].as.tensor;
    const int64_t width = w2->shape[1];
    const int64_t inner = w2->shape[2];
    for (int64_t i = 0; i < inner; i++) {
        const estimate gate = dot(w1, 2 * expert * inner + i, token.x, dtype);
        const estimate value = dot(w1, (2 * expert + 1) * inner + i, token.x, dtype);
        token.hidden[i] = rounded(times(times(silu(gate), value), weight), dtype);
    }
    for (int64_t i = 0; i < width; i++) {
        const estimate term = dot(w2, expert * width + i, token.hidden, dtype);
        token.sums[i].value += term.value;
        token.sums[i].error += term.error + fabs(term.value) * dp_sum_error(args[K].as.integer);
    }
}

static void add_experts(const dp_value *args, dp_dtype dtype, int64_t number, vectors token)
{
    const dp_tensor logits = dp_view_row(args[GATE].as.tensor, number);
    const int64_t k = args[K].as.integer;
    const dp_moe_norm norm =
        dp_moe_find_norm(&logits, args[RENORMALIZE].as.integer ? k : logits.shape[0]);
    for (int64_t choice = 0, expert = -1; choice < k; choice++) {
        expert = dp_moe_next_expert(&logits, expert);
        const double logit = dp_get(&logits, expert);
        const double weight = dp_moe_weight(norm, logit);
        const double error = weight * dp_moe_weight_error(norm, logit, logits.shape[0]);
        add_expert(args, dtype, expert, (estimate){weight, error}, token);
    }
}

/* Writes the result to `out` and its tolerance to `bounds`. Either may be NULL. */
static dp_status compute(const dp_value *args, dp_dtype dtype, const dp_tensor *out,
                         const dp_tensor *bounds)
{
    const dp_tensor *x = args[X].as.tensor;
    const int64_t width = x->shape[1];
    estimate *room = calloc((size_t)(2 * width + args[W2].as.tensor->shape[2]) + 1, sizeof *room);
    if (!room)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a token's vectors");
    const vectors token = {.x = room, .sums = room + width, .hidden = room + 2 * width};
    for (int64_t number = 0; number < x->shape[0]; number++) {
        for (int64_t i = 0; i < width; i++) {
            token.x[i] = (estimate){dp_get(x, number * width + i), 0};
            token.sums[i] = (estimate){0, 0};
        }
        add_experts(args, dtype, number, token);
        for (int64_t i = 0; i < width; i++) {
            dp_set(out, number * width + i, token.sums[i].value);
            dp_set(bounds, number * width + i, token.sums[i].error);
        }
    }
    free(room);
    return DP_OK;
}

static dp_status moe_reference(const dp_call *call)
{
    const dp_tensor *out = dp_call_tensor(call, OUT);
    return compute(call->args, out->dtype, out, NULL);
}

static dp_status moe_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    return compute(args, dtype, NULL, &bounds[OUT]);
}

static void moe_cost(const dp_value *args, dp_op_cost *cost)
{
    const dp_tensor *w2 = args[W2].as.tensor;
    cost->operations = dp_product_operations(args[X].as.tensor->shape[0] * args[K].as.integer,
                                             3 * w2->shape[2], w2->shape[1]);
}

#define WEIGHTS ":normal(0,0.3):no_infinity"

static const dp_op_case moe_cases[] = {
    CASE("small",
         "x=[5,16]:no_infinity gate=f32[5,3] w1=[3,16,16]" WEIGHTS " w2=[3,16,8]" WEIGHTS " k=2"),
    CASE("odd", "x=[3,7]:fixed gate=[3,4]:fixed w1=[4,10,7]:fixed w2=[4,7,5]:fixed k=3 "
                "renormalize=true @dtypes(f32,bf16)"),
    CASE("one_expert_takes_all", "x=[130,8]:fixed gate=f32[130,3]:values(0,5,1) w1=[3,16,8]:fixed "
                                 "w2=[3,8,8]:fixed k=1 @dtypes(f32)"),
    CASE("known", "x=[1,1]:values(1) gate=[1,2]:values(0,0) w1=[2,2,1]:values(1,2,nan,nan) "
                  "w2=[2,1,1]:values(1,nan) k=1 out:expect(0.731059) @dtypes(f32)"),
    CASE("none", "x=[2,8] gate=[2,3] w1=[3,16,8] w2=[3,8,8] k=0 out:expect(0)"),
    CASE("no_tokens", "x=[0,8] gate=[0,3] w1=[3,16,8] w2=[3,8,8] k=2"),
    BENCHMARK("deepseek_v3",
              "x=[{4096},7168] gate=f32[{4096},{8}] w1=[{8},4096,7168] w2=[{8},7168,2048] k={2}"),
};

const dp_op_def dp_def_fused_moe = {
    OPERATOR(fused_moe, moe_args),
    .doc = "Σ weight·w2[e]·swiglu(w1[e]·x) over the experts e and weights that `moe_route` gives a "
           "token. It is `moe_permute`, `matmul_grouped`, `fused_swiglu_scale`, `matmul_grouped` "
           "and `moe_unpermute`, so each step may round to x's dtype.",
    .flags = DP_OP_COMPOSITE,
    .dtypes = dp_float_dtypes,
    .infer = moe_infer,
    .reference = moe_reference,
    .compose = dp_compose_fused_moe,
    .tolerance = moe_tolerance,
    .cost = moe_cost,
    CASES(moe_cases),
};
