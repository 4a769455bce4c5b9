/* Moving rows between the order of tokens and that of experts. A "choice" is an element of [T, k],
 * and the choice T·k, one past the last, stands for padding. */
#include "../fp8.h"
#include "packing.h"
#include "views.h"

static dp_value is_routed(dp_composer *steps, dp_value numbers)
{
    return DO(LESS, dp_int(-1), numbers);
}

/* The rows of x that `indices` names, bit for bit. The one past its last holds `filler`. */
static dp_value take_or(dp_composer *steps, dp_value x, dp_value indices, int64_t filler,
                        dp_value out)
{
    dp_tensor row = dp_of(x);
    row.shape[0] = 1;
    const dp_value spare = dp_compose_full(steps, dp_int(filler), row.dtype, row.rank, row.shape);
    return DO(TAKE_ALONG_AXIS, DO(CONCAT, x, spare), dp_along(steps, indices, 0, row.rank),
              dp_int(0), out);
}

/* For each of `length` rows, the choice that `rows` [T·k] sends there. */
static dp_value find_sources(dp_composer *steps, dp_value rows, int64_t length)
{
    const int64_t choices = dp_of(rows).shape[0];
    const dp_value sources = dp_compose_full(steps, dp_int(choices), DP_I64, SHAPE(length + 1));
    DO(INDEX_PUT, sources, dp_insert(steps, rows, 1), dp_compose_count(steps, choices), dp_none(),
       sources); /* −1 names the spare element */
    return dp_slice(steps, sources, 0, 0, length);
}

static dp_value tokens_of(dp_composer *steps, dp_value sources, const int64_t *choices)
{
    return choices[1] > 0 ? DO(FLOOR_DIVIDE, sources, dp_int(choices[1]))
                          : DO(ADD, sources, dp_int(choices[0]));
}

/* A choice's row is its place in the sorted `experts`, less the unrouted ones, plus the padding of
 * the experts before its own. */
static dp_value place_choices(dp_composer *steps, dp_value experts, int64_t count)
{
    const dp_tensor shape = dp_of(experts);
    const dp_value bins = dp_compose_full(steps, dp_int(0), DP_I64, SHAPE(count + 1));
    DO(INDEX_PUT, bins, dp_insert(steps, experts, 1), dp_int(1), dp_bool(true), bins);
    const dp_value counts = dp_slice(steps, bins, 0, 0, count);
    dp_compose_store(steps, counts, DP_MOE_PERMUTE_COUNTS);
    const dp_value padding = DO(REMAINDER, DO(NEG, counts), dp_int(DP_BLOCK));
    const dp_value shifts =
        DO(SUBTRACT, dp_compose_starts(steps, padding), dp_slice(steps, bins, 0, count, 1));

    const dp_value places = dp_compose_count(steps, shape.shape[0]);
    const dp_value ranks =
        DO(INDEX_PUT, places, dp_insert(steps, DO_FOR(SORT, INDICES, experts), 1), places);
    return DO(WHERE, is_routed(steps, experts), DO(ADD, ranks, DO(INDEX_SELECT, shifts, experts)),
              dp_int(-1));
}

dp_status dp_compose_moe_permute(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value *args = call->args;
    const int64_t count = args[DP_MOE_PERMUTE_NUM_EXPERTS].as.integer;
    const int64_t *choices = args[DP_MOE_PERMUTE_EXPERTS].as.tensor->shape;
    const dp_value experts =
        dp_flatten(steps, dp_compose_indices(steps, DP_MOE_PERMUTE_EXPERTS, -1, count));
    const dp_value rows = place_choices(steps, experts, count);
    const dp_value sources =
        find_sources(steps, rows, dp_call_tensor(call, DP_MOE_PERMUTE_OUT)->shape[0]);
    dp_compose_store(steps, rows, DP_MOE_PERMUTE_ROWS);
    dp_compose_store(steps, take_or(steps, experts, sources, -1, dp_none()), DP_MOE_PERMUTE_GROUP);
    if (dp_given(args[DP_MOE_PERMUTE_SCALE])) {
        const dp_value weights = dp_given(args[DP_MOE_PERMUTE_WEIGHTS])
                                     ? args[DP_MOE_PERMUTE_WEIGHTS]
                                     : dp_compose_full(steps, dp_int(1), DP_F32, 2, choices);
        take_or(steps, dp_flatten(steps, weights), sources, 0, args[DP_MOE_PERMUTE_SCALE]);
    }
    take_or(steps, args[DP_MOE_PERMUTE_X], tokens_of(steps, sources, choices), 0,
            args[DP_MOE_PERMUTE_OUT]);
    return steps->status;
}

/* In f32, the rows of x that the column `rows` names. −1 gives the last, for the caller to drop. */
static dp_value named_rows(dp_composer *steps, dp_value x, dp_value rows)
{
    const dp_tensor shape = dp_of(x);
    if (shape.shape[0] == 0)
        return dp_compose_full(steps, dp_int(0), DP_F32,
                               SHAPE(dp_of(rows).shape[0], shape.shape[1]));
    return dp_compose_as(steps, DO(TAKE_ALONG_AXIS, x, rows, dp_int(0)), DP_F32);
}

static dp_value column_of(dp_composer *steps, dp_value choices, dp_band tokens, dp_band choice)
{
    return dp_slice(steps, dp_rows(steps, choices, tokens), 1, choice.first, 1);
}

dp_status dp_compose_moe_unpermute(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value x = call->args[DP_MOE_UNPERMUTE_X];
    const dp_value weights = call->args[DP_MOE_UNPERMUTE_WEIGHTS];
    const dp_value out = call->args[DP_MOE_UNPERMUTE_OUT];
    const dp_value rows = dp_compose_indices(steps, DP_MOE_UNPERMUTE_ROWS, -1, dp_of(x).shape[0]);
    const int64_t *shape = out.as.tensor->shape;
    FOR_EACH_BAND (tokens, shape[0], dp_compose_band(shape[1])) {
        const dp_value sum =
            dp_compose_full(steps, dp_int(0), DP_F32, SHAPE(tokens.count, shape[1]));
        FOR_EACH_BAND (choice, dp_of(rows).shape[1], 1) {
            const dp_value own = column_of(steps, rows, tokens, choice);
            const dp_value term = named_rows(steps, x, own);
            if (dp_given(weights))
                DO(MULTIPLY, term, column_of(steps, weights, tokens, choice), term);
            DO(ADD, sum, DO(WHERE, is_routed(steps, own), term, dp_int(0), term), sum);
        }
        dp_compose_put(steps, sum, dp_rows(steps, out, tokens));
    }
    return steps->status;
}

dp_status dp_compose_moe_permute_bwd(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value *args = call->args;
    const dp_value dout = args[DP_MOE_PERMUTE_BWD_DOUT];
    const dp_value dscale = args[DP_MOE_PERMUTE_BWD_DSCALE];
    const dp_value rows =
        dp_compose_indices(steps, DP_MOE_PERMUTE_BWD_ROWS, -1, dp_of(dout).shape[0]);
    if (dp_given(args[DP_MOE_PERMUTE_BWD_DWEIGHTS]))
        dp_compose_store(steps,
                         dp_given(dscale)
                             ? take_or(steps, dscale, dp_flatten(steps, rows), 0, dp_none())
                             : dp_compose_full(steps, dp_int(0), DP_F32, 0, NULL),
                         DP_MOE_PERMUTE_BWD_DWEIGHTS);
    DO(MOE_UNPERMUTE, dout, args[DP_MOE_PERMUTE_BWD_ROWS], dp_none(), args[DP_MOE_PERMUTE_BWD_DX]);
    return steps->status;
}

#define BWD(name) steps->call->args[DP_MOE_UNPERMUTE_BWD_##name]

static void spread_rows(dp_composer *steps, dp_value sources)
{
    const int64_t *shape = BWD(DX).as.tensor->shape;
    take_or(steps, BWD(DOUT), tokens_of(steps, sources, BWD(ROWS).as.tensor->shape), 0, BWD(DX));
    if (!dp_given(BWD(WEIGHTS)))
        return;
    const dp_value weights =
        dp_insert(steps, take_or(steps, dp_flatten(steps, BWD(WEIGHTS)), sources, 0, dp_none()), 1);
    FOR_EACH_BAND (rows, shape[0], dp_compose_band(shape[1])) {
        const dp_value dx = dp_rows(steps, BWD(DX), rows);
        dp_compose_put(
            steps, DO(MULTIPLY, dp_compose_as(steps, dx, DP_F32), dp_rows(steps, weights, rows)),
            dx);
    }
}

static void find_dweights(dp_composer *steps, dp_value rows)
{
    const int64_t *shape = BWD(DOUT).as.tensor->shape;
    FOR_EACH_BAND (tokens, shape[0], dp_compose_band(shape[1])) {
        const dp_value dout = dp_compose_as(steps, dp_rows(steps, BWD(DOUT), tokens), DP_F32);
        FOR_EACH_BAND (choice, dp_of(rows).shape[1], 1) {
            const dp_value own = column_of(steps, rows, tokens, choice);
            const dp_value terms = named_rows(steps, BWD(X), own);
            DO(WHERE, is_routed(steps, own),
               DO(SUM, DO(MULTIPLY, terms, dout, terms), AXES(1), KEEPDIMS), dp_int(0),
               column_of(steps, BWD(DWEIGHTS), tokens, choice));
        }
    }
}

dp_status dp_compose_moe_unpermute_bwd(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const int64_t length = BWD(DX).as.tensor->shape[0];
    const dp_value rows = dp_compose_indices(steps, DP_MOE_UNPERMUTE_BWD_ROWS, -1, length);
    const dp_value sources = find_sources(steps, dp_flatten(steps, rows), length);
    const dp_value named = DO(LESS, sources, dp_int(dp_tensor_count(BWD(ROWS).as.tensor)));
    dp_compose_fault_if(steps, DO(LESS, DO(SUM, named), DO(SUM, is_routed(steps, rows))));
    spread_rows(steps, sources);
    if (dp_given(BWD(DWEIGHTS)))
        find_dweights(steps, rows);
    return steps->status;
}
