/* moe_route and its gradient. */
#include "moe_route.h"

#include <inttypes.h>

bool dp_moe_expect_logits(const char *name, const dp_tensor *logits, int64_t k)
{
    return dp_expect_rank(name, logits, 2, 2) &&
           (logits->shape[1] <= INT32_MAX ||
            dp_refuse("%s has %" PRId64 " experts, more than i32 can number", name,
                      logits->shape[1])) &&
           ((k >= 0 && k <= logits->shape[1]) ||
            dp_refuse("k is %" PRId64 ", but must be from 0 to the number of experts, %" PRId64, k,
                      logits->shape[1]));
}

static bool comes_before(const dp_tensor *logits, int64_t one, int64_t other)
{
    const double a = dp_get(logits, one);
    const double b = dp_get(logits, other);
    return a == b || (isnan(a) && isnan(b)) ? one < other : isnan(a) || a > b;
}

int64_t dp_moe_next_expert(const dp_tensor *logits, int64_t previous)
{
    int64_t best = -1;
    for (int64_t expert = 0; expert < logits->shape[0]; expert++)
        if ((previous < 0 || comes_before(logits, previous, expert)) &&
            (best < 0 || comes_before(logits, expert, best)))
            best = expert;
    return best;
}

dp_moe_norm dp_moe_find_norm(const dp_tensor *logits, int64_t count)
{
    dp_moe_norm norm = {.largest = count > 0 ? dp_get(logits, dp_moe_next_expert(logits, -1)) : 0};
    for (int64_t i = 0, expert = -1; i < count; i++) {
        expert = count == logits->shape[0] ? i : dp_moe_next_expert(logits, expert);
        norm.sum += exp(dp_get(logits, expert) - norm.largest);
    }
    return norm;
}

enum { LOGITS, K, RENORMALIZE, EXPERTS, WEIGHTS };

static const dp_arg_def route_args[] = {
    [LOGITS] = INPUT("logits", "[T, E]"),        [K] = MOE_K_ARG,
    [RENORMALIZE] = MOE_RENORMALIZE_OPTION,      [EXPERTS] = OUTPUT("experts", "i32 [T, k]"),
    [WEIGHTS] = OUTPUT("weights", "f32 [T, k]"),
};

static dp_status route_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *logits = args[LOGITS].as.tensor;
    if (!dp_moe_expect_logits("logits", logits, args[K].as.integer))
        return DP_ERROR_INVALID_ARGUMENT;
    outputs[EXPERTS] = dp_tensor_make(NULL, DP_I32, SHAPE(logits->shape[0], args[K].as.integer));
    outputs[WEIGHTS] = dp_shaped_like(&outputs[EXPERTS], DP_F32);
    return DP_OK;
}

static dp_moe_norm route_norm(const dp_value *args, const dp_tensor *row)
{
    return dp_moe_find_norm(row, args[RENORMALIZE].as.integer ? args[K].as.integer : row->shape[0]);
}

static dp_status route_reference(const dp_call *call)
{
    const dp_tensor *logits = dp_call_tensor(call, LOGITS);
    const int64_t k = call->args[K].as.integer;
    for (int64_t token = 0; token < logits->shape[0]; token++) {
        const dp_tensor row = dp_view_row(logits, token);
        const dp_moe_norm norm = route_norm(call->args, &row);
        for (int64_t i = token * k, expert = -1; i < (token + 1) * k; i++) {
            expert = dp_moe_next_expert(&row, expert);
            dp_set_int(dp_call_tensor(call, EXPERTS), i, expert);
            dp_set(dp_call_tensor(call, WEIGHTS), i, dp_moe_weight(norm, dp_get(&row, expert)));
        }
    }
    return DP_OK;
}

static dp_status route_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    const dp_tensor *logits = args[LOGITS].as.tensor;
    const int64_t k = args[K].as.integer;
    for (int64_t token = 0; token < logits->shape[0]; token++) {
        const dp_tensor row = dp_view_row(logits, token);
        const dp_moe_norm norm = route_norm(args, &row);
        for (int64_t i = token * k; i < (token + 1) * k; i++) {
            const double logit = dp_get(&row, dp_get_int(args[EXPERTS].as.tensor, i));
            dp_allow_share(&bounds[WEIGHTS], args[WEIGHTS].as.tensor, i,
                           dp_moe_weight_error(norm, logit, row.shape[0]));
        }
    }
    return DP_OK;
}

static const dp_op_case route_cases[] = {
    CASE("small", "logits=[5,8]:normal(0,2) k=2"),
    CASE("renormalized", "logits=[9,256]:normal(0,2) k=8 renormalize=true"),
    CASE("odd", "logits=[3,67] k=5"),
    CASE("all", "logits=[2,70] k=70 renormalize=true"),
    CASE("one_expert", "logits=[3,1] k=1"),
    CASE("many_experts", "logits=[2,2500] k=3"),
    CASE("ties", "logits=[4,100]:integers(-2,2) k=30"),
    CASE("far_apart", "logits=[1,4]:values(-300,1000,-200,-inf) k=3 experts:expect(1,2,0) "
                      "weights:expect(1,0,0)"),
    CASE("zeros_and_nan", "logits=[1,5]:values(-0.0,nan,0,inf,nan) k=5 experts:expect(1,4,3,0,2) "
                          "weights:expect(nan)"),
    CASE("known", "logits=[1,3]:values(1,3,2) k=2 experts:expect(1,2) "
                  "weights:expect(0.665241,0.244728)"),
    CASE("known_renormalized",
         "logits=[1,3]:values(1,3,2) k=2 renormalize=true weights:expect(0.731059,0.268941)"),
    CASE("many_tokens", "logits=[70000,2]:fixed k=1 @dtypes(bf16)"),
    CASE("no_tokens", "logits=[0,8] k=2"),
    CASE("none", "logits=[3,8] k=0"),
    BENCHMARK("deepseek_v3", "logits=[{65536},256] k=8 renormalize=true"),
};

const dp_op_def dp_def_moe_route = {
    OPERATOR(moe_route, route_args),
    .doc = "Each token's k experts with the largest logits, in the order of `topk`, and their "
           "shares of the softmax of its logits. With `renormalize` the softmax is over those k.",
    .dtypes = dp_float_dtypes,
    .infer = route_infer,
    .reference = route_reference,
    .compose = dp_compose_moe_route,
    .tolerance = route_tolerance,
    CASES(route_cases),
};

enum { DWEIGHTS, BWD_LOGITS, BWD_EXPERTS, BWD_RENORMALIZE, DLOGITS };

static const dp_arg_def bwd_args[] = {
    [DWEIGHTS] = INPUT("dweights", "f32 [T, k]"),
    [BWD_LOGITS] = INPUT("logits", "[T, E]"),
    [BWD_EXPERTS] = INPUT("experts", "i32 or i64 [T, k]"),
    [BWD_RENORMALIZE] = MOE_RENORMALIZE_OPTION,
    [DLOGITS] = OUTPUT("dlogits", "as logits"),
};

static dp_status bwd_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *logits = args[BWD_LOGITS].as.tensor;
    const dp_tensor *experts = args[BWD_EXPERTS].as.tensor;
    const dp_tensor *dweights = args[DWEIGHTS].as.tensor;
    outputs[DLOGITS] = dp_shaped_like(logits, logits->dtype);
    return dp_verdict(dp_expect_rank("experts", experts, 2, 2) &&
                      dp_moe_expect_logits("logits", logits, experts->shape[1]) &&
                      dp_expect_dtype("experts", experts, DP_I32, DP_I64) &&
                      dp_expect_shape("experts", experts,
                                      SHAPE(logits->shape[0], experts->shape[1]),
                                      "with a row for each token of logits") &&
                      dp_expect_dtype("dweights", dweights, DP_F32, DP_F32) &&
                      dp_expect_shape("dweights", dweights, 2, experts->shape, "that of experts"));
}

/* One token's rows. */
typedef struct routed {
    dp_tensor dweights;
    dp_tensor logits;
    dp_tensor experts;
    bool renormalize;
    dp_moe_norm norm;
    double mean;       /* Σ weight·dweight */
    double mean_error; /* absolute */
} routed;

static double chosen_logit(const routed *token, int64_t choice)
{
    return dp_get(&token->logits, dp_get_int(&token->experts, choice));
}

static double weight_error(const routed *token, double logit)
{
    return dp_moe_weight_error(token->norm, logit, token->logits.shape[0]);
}

static routed read_token(const dp_value *args, int64_t number)
{
    routed token = {.dweights = dp_view_row(args[DWEIGHTS].as.tensor, number),
                    .logits = dp_view_row(args[BWD_LOGITS].as.tensor, number),
                    .experts = dp_view_row(args[BWD_EXPERTS].as.tensor, number),
                    .renormalize = args[BWD_RENORMALIZE].as.integer,
                    .norm.largest = -INFINITY};
    const int64_t k = token.experts.shape[0];
    for (int64_t i = 0; i < k; i++)
        token.norm.largest = fmax(token.norm.largest, chosen_logit(&token, i));
    for (int64_t i = 0; i < k; i++)
        token.norm.sum += exp(chosen_logit(&token, i) - token.norm.largest);
    if (!token.renormalize)
        token.norm = dp_moe_find_norm(&token.logits, token.logits.shape[0]);
    for (int64_t i = 0; i < k; i++) {
        const double logit = chosen_logit(&token, i);
        const double term = dp_moe_weight(token.norm, logit) * dp_get(&token.dweights, i);
        token.mean += term;
        token.mean_error += fabs(term) * weight_error(&token, logit);
    }
    return token;
}

/* A logit's gradient, and in *out_bound how far f32 may take it. */
static double gradient(const routed *token, int64_t expert, double *out_bound)
{
    const double logit = dp_get(&token->logits, expert);
    const double weight = dp_moe_weight(token->norm, logit);
    double own = 0;
    double magnitudes = 0;
    double times = 0;
    for (int64_t i = 0; i < token->experts.shape[0]; i++) {
        if (dp_get_int(&token->experts, i) == expert) {
            own += dp_get(&token->dweights, i);
            magnitudes += fabs(dp_get(&token->dweights, i));
            times++;
        }
    }
    times = token->renormalize ? times : 1;
    *out_bound =
        weight * (magnitudes * weight_error(token, logit) +
                  times * (fabs(token->mean) * weight_error(token, logit) + token->mean_error));
    return times > 0 ? weight * (own - times * token->mean) : 0;
}

static void compute_gradients(const dp_value *args, const dp_tensor *results,
                              const dp_tensor *bounds)
{
    const dp_tensor *logits = args[BWD_LOGITS].as.tensor;
    for (int64_t number = 0; number < logits->shape[0]; number++) {
        const routed token = read_token(args, number);
        for (int64_t expert = 0; expert < logits->shape[1]; expert++) {
            double bound;
            dp_set(results, number * logits->shape[1] + expert, gradient(&token, expert, &bound));
            dp_set(bounds, number * logits->shape[1] + expert, bound);
        }
    }
}

static dp_status bwd_reference(const dp_call *call)
{
    const dp_tensor *experts = dp_call_tensor(call, BWD_EXPERTS);
    for (int64_t i = 0; i < dp_tensor_count(experts); i++) {
        const int64_t expert = dp_get_int(experts, i);
        if (expert < 0 || expert >= dp_call_tensor(call, BWD_LOGITS)->shape[1]) {
            dp_call_fault(call, DP_FAULT_INDEX);
            return DP_OK;
        }
    }
    compute_gradients(call->args, dp_call_tensor(call, DLOGITS), NULL);
    return DP_OK;
}

static dp_status bwd_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    compute_gradients(args, NULL, &bounds[DLOGITS]);
    return DP_OK;
}

static const dp_op_case bwd_cases[] = {
    CASE("small", "dweights=f32[5,2]:no_infinity logits=[5,8]:normal(0,2) "
                  "experts=i32[5,2]:values(3,0,7,1,2,6,4)"),
    CASE("renormalized", "dweights=f32[9,8]:no_infinity logits=[9,256]:normal(0,2) "
                         "experts=i32[9,8]:distinct(0,255) renormalize=true"),
    CASE("repeats",
         "dweights=f32[3,40]:no_infinity logits=[3,67] experts=i64[3,40]:integers(0,66)"),
    CASE("repeats_renormalized", "dweights=f32[3,70]:no_infinity logits=[3,70] "
                                 "experts=i64[3,70]:integers(0,69) renormalize=true"),
    CASE("many_experts",
         "dweights=f32[2,3]:no_infinity logits=[2,2500] experts=i32[2,3]:distinct(0,2499)"),
    CASE("known", "dweights=f32[1,2]:values(1,0) logits=[1,3]:values(1,3,2) "
                  "experts=i32[1,2]:values(1,2) dlogits:expect(-0.059892,0.222695,-0.162803)"),
    CASE("known_renormalized",
         "dweights=f32[1,2]:values(1,0) logits=[1,3]:values(1,3,2) experts=i32[1,2]:values(1,2) "
         "renormalize=true dlogits:expect(0,0.196612,-0.196612)"),
    CASE("many_tokens", "dweights=f32[70000,1]:fixed logits=[70000,2]:fixed "
                        "experts=i32[70000,1]:integers(0,1) @dtypes(bf16)"),
    CASE("none", "dweights=f32[3,0] logits=[3,8] experts=i32[3,0]:values(0) dlogits:expect(0)"),
    CASE("expert_too_large",
         "dweights=f32[1,2] logits=[1,4] experts=i32[1,2]:values(0,4) @fault(index)"),
    CASE("expert_negative", "dweights=f32[1,2] logits=[1,4] experts=i32[1,2]:values(-1,0) "
                            "renormalize=true @fault(index)"),
    BENCHMARK("deepseek_v3", "dweights=f32[{65536},8] logits=[{65536},256] "
                             "experts=i32[{65536},8]:integers(0,255) renormalize=true"),
};

const dp_op_def dp_def_moe_route_bwd = {
    OPERATOR(moe_route_bwd, bwd_args),
    .doc = "The gradient of `moe_route`'s weights, for the experts that it chose. One outside 0 to "
           "E − 1 is an index fault. With `renormalize`, the logits of the others get 0.",
    .dtype_arg = BWD_LOGITS,
    .dtypes = dp_float_dtypes,
    .infer = bwd_infer,
    .reference = bwd_reference,
    .compose = dp_compose_moe_route_bwd,
    .tolerance = bwd_tolerance,
    CASES(bwd_cases),
};
