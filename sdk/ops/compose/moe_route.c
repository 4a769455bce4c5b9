/* moe_route, its gradient, and the whole layer that starts with it. */
#include "../moe_route.h"
#include "packing.h"
#include "views.h"

static dp_value weights_of(dp_composer *steps, dp_value logits, dp_value experts, bool renormalize)
{
    return renormalize ? DO(SOFTMAX, DO(TAKE_ALONG_AXIS, logits, experts))
                       : DO(TAKE_ALONG_AXIS, DO(SOFTMAX, logits), experts);
}

dp_status dp_compose_moe_route(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const bool renormalize = call->args[DP_MOE_ROUTE_RENORMALIZE].as.integer;
    const dp_value logits = dp_compose_input(steps, DP_MOE_ROUTE_LOGITS);
    const dp_value experts = DO_FOR(TOPK, INDICES, logits, call->args[DP_MOE_ROUTE_K]);
    dp_compose_store(steps, experts, DP_MOE_ROUTE_EXPERTS);
    return dp_compose_store(steps, weights_of(steps, logits, experts, renormalize),
                            DP_MOE_ROUTE_WEIGHTS);
}

/* [T, E]: the sum of the `terms` [T, k] that name each expert. Unlike index_put, it has one order.
 */
static dp_value sum_by_expert(dp_composer *steps, dp_value terms, dp_value experts,
                              const int64_t *shape)
{
    const dp_value sums = dp_compose_full(steps, dp_int(0), DP_F32, 2, shape);
    const dp_value all = dp_compose_count(steps, shape[1]);
    FOR_EACH_BAND (choice, dp_of(experts).shape[1], 1) {
        const dp_value chosen = DO(EQUAL, all, dp_slice(steps, experts, 1, choice.first, 1));
        DO(ADD, sums, DO(WHERE, chosen, dp_slice(steps, terms, 1, choice.first, 1), dp_int(0)),
           sums);
    }
    return sums;
}

dp_status dp_compose_moe_route_bwd(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const int64_t *shape = call->args[DP_MOE_ROUTE_BWD_LOGITS].as.tensor->shape;
    const bool renormalize = call->args[DP_MOE_ROUTE_BWD_RENORMALIZE].as.integer;
    const dp_value dweights = call->args[DP_MOE_ROUTE_BWD_DWEIGHTS];
    const dp_value logits = dp_compose_input(steps, DP_MOE_ROUTE_BWD_LOGITS);
    const dp_value experts = dp_compose_indices(steps, DP_MOE_ROUTE_BWD_EXPERTS, 0, shape[1]);
    dp_value dlogits;
    if (renormalize) {
        const dp_value weights = weights_of(steps, logits, experts, true);
        dlogits = sum_by_expert(steps, DO(SOFTMAX_BWD, dweights, weights), experts, shape);
    } else {
        const dp_value shares = DO(SOFTMAX, logits);
        const dp_value terms = DO(MULTIPLY, DO(TAKE_ALONG_AXIS, shares, experts), dweights);
        dlogits = DO(MULTIPLY, shares,
                     DO(SUBTRACT, sum_by_expert(steps, dweights, experts, shape),
                        DO(SUM, terms, AXES(1), KEEPDIMS)));
    }
    return dp_compose_store(steps, dlogits, DP_MOE_ROUTE_BWD_DLOGITS);
}

dp_status dp_compose_fused_moe(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value *args = call->args;
    const int64_t *gate = call->args[DP_FUSED_MOE_GATE].as.tensor->shape;
    const int64_t k = args[DP_FUSED_MOE_K].as.integer;
    const int64_t length = dp_moe_most_rows(gate[0] * k, gate[1]);
    const dp_value weights = dp_compose_empty(steps, DP_F32, SHAPE(gate[0], k));
    const dp_value rows = dp_compose_empty(steps, DP_I32, SHAPE(gate[0], k));
    const dp_value group = dp_compose_empty(steps, DP_I32, SHAPE(length));
    const dp_value scale = dp_compose_empty(steps, DP_F32, SHAPE(length));
    const dp_value experts = DO(MOE_ROUTE, args[DP_FUSED_MOE_GATE], args[DP_FUSED_MOE_K],
                                args[DP_FUSED_MOE_RENORMALIZE], dp_none(), weights);
    const dp_value tokens = DO(MOE_PERMUTE, args[DP_FUSED_MOE_X], experts, weights, dp_int(gate[1]),
                               dp_none(), group, rows, scale);
    const dp_value hidden =
        DO(FUSED_SWIGLU_SCALE, DO(MATMUL_GROUPED, tokens, args[DP_FUSED_MOE_W1], group), scale);
    DO(MATMUL_GROUPED, hidden, args[DP_FUSED_MOE_W2], group, tokens);
    DO(MOE_UNPERMUTE, tokens, rows, dp_none(), args[DP_FUSED_MOE_OUT]);
    return steps->status;
}
