/* Choosing tokens: sampling, and checking drafts. */
#include "../top_p.h"
#include "packing.h"
#include "views.h"

#define VERIFY(name) steps->call->args[DP_SPECULATE_VERIFY_##name]

/* bool [B, W], for `tokens` [B, W]. */
static dp_value find_ends(dp_composer *steps, dp_value tokens)
{
    if (!dp_given(VERIFY(END_TOKENS)))
        return DO(LESS, tokens, tokens);
    return DO(ANY, DO(EQUAL, dp_insert(steps, tokens, 2), VERIFY(END_TOKENS)), AXES(2));
}

/* bool [B, W]: every token before this place is the draft's, and no end token. */
static dp_value find_reached(dp_composer *steps, dp_value tokens, dp_value ends)
{
    const dp_tensor shape = dp_of(tokens);
    const int64_t drafted = shape.shape[1] - 1;
    const dp_value none = dp_compose_full(steps, dp_int(0), DP_I64, SHAPE(shape.shape[0], 1));
    if (drafted <= 0)
        return DO(EQUAL, none, none);
    const dp_value differs = DO(NOT_EQUAL, dp_slice(steps, tokens, 1, 0, drafted),
                                dp_slice(steps, VERIFY(DRAFT_TOKENS), 1, 1, drafted));
    const dp_value breaks =
        dp_compose_as(steps, DO(LOGICAL_OR, differs, dp_slice(steps, ends, 1, 0, drafted)), DP_I64);
    return DO(EQUAL, DO(CUMSUM, dp_compose_join(steps, none, breaks), dp_int(1)), dp_int(0));
}

dp_status dp_compose_speculate_verify(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_tensor out = dp_of(VERIFY(ACCEPT_TOKENS));
    const int64_t targets = dp_of(VERIFY(TARGET_TOKENS)).shape[0];
    const dp_value starts = dp_compose_as(steps, VERIFY(CU_SEQLENS), DP_I64);
    const dp_value lengths = dp_insert(steps, dp_compose_lengths(steps, starts, targets), 1);
    const dp_value limits =
        dp_given(VERIFY(MAX_TOKENS))
            ? dp_compose_indices(steps, DP_SPECULATE_VERIFY_MAX_TOKENS, 0, INT64_MAX)
            : dp_compose_full(steps, dp_int(INT64_MAX), DP_I64, SHAPE(1));
    dp_compose_fault_if(steps, DO(LESS, dp_int(out.shape[1]), lengths));

    const dp_value places = dp_compose_count(steps, out.shape[1]);
    const dp_value within = DO(LESS, places, DO(MINIMUM, lengths, dp_insert(steps, limits, 1)));
    const dp_value sources =
        DO(ADD, dp_insert(steps, dp_slice(steps, starts, 0, 0, out.shape[0]), 1), places);
    const dp_value padded =
        DO(CONCAT, VERIFY(TARGET_TOKENS), dp_compose_full(steps, dp_int(-1), DP_I64, SHAPE(1)));
    const dp_value tokens = DO(INDEX_SELECT, padded, DO(WHERE, within, sources, dp_int(targets)));
    const dp_value ends = find_ends(steps, tokens);
    const dp_value emitted = DO(LOGICAL_AND, within, find_reached(steps, tokens, ends));
    const dp_value counts = DO(SUM, emitted, AXES(1));
    const dp_value ended = DO(ANY, DO(LOGICAL_AND, emitted, ends), AXES(1));
    dp_compose_put(steps, DO(WHERE, emitted, tokens, dp_int(-1)), VERIFY(ACCEPT_TOKENS));
    dp_compose_put(steps, counts, VERIFY(ACCEPT_NUM));
    return dp_compose_put(steps, DO(LOGICAL_OR, ended, DO(EQUAL, counts, limits)),
                          VERIFY(STOP_FLAGS));
}

#define TOP_P(name) steps->call->args[DP_TOP_P_SAMPLING_##name]

/* Draws from a single weight, which is 0 unless all of `right` is true. */
static void fault_unless(dp_composer *steps, dp_value right)
{
    const dp_value all = dp_reshape(steps, DO(ALL, right), SHAPE(1));
    DO(MULTINOMIAL, dp_compose_as(steps, all, DP_F32), dp_int(0));
}

static void check_range(dp_composer *steps, dp_value x, double largest)
{
    const dp_composer_mark mark = dp_compose_mark(steps);
    fault_unless(steps, DO(LOGICAL_AND, DO(LESS_EQUAL, dp_float(0), x),
                           DO(LESS_EQUAL, x, dp_float(largest))));
    steps->used = mark;
}

static dp_value weigh(dp_composer *steps, dp_value x, int64_t vocabulary)
{
    const dp_value scaled = DO(MULTIPLY, x, dp_float(ldexp(1, dp_top_p_bits(vocabulary))));
    return dp_compose_as(steps, DO(CEIL, scaled), DP_I64);
}

/* The product does not fit 64 bits, so `total` is taken in two parts. */
static dp_value share_of(dp_composer *steps, dp_value total, dp_value u)
{
    const dp_value one = dp_int(INT64_C(1) << DP_TOP_P_U_BITS);
    const dp_value share =
        dp_compose_as(steps, DO(MULTIPLY, u, dp_float(ldexp(1, DP_TOP_P_U_BITS))), DP_I64);
    const dp_value high = DO(MULTIPLY, DO(FLOOR_DIVIDE, total, one), share);
    const dp_value low = DO(FLOOR_DIVIDE, DO(MULTIPLY, DO(REMAINDER, total, one), share), one);
    return DO(MINIMUM, DO(ADD, high, low), DO(SUBTRACT, total, dp_int(1)));
}

static void sample_rows(dp_composer *steps, dp_band rows, int64_t vocabulary)
{
    const int64_t top_k = TOP_P(TOP_K).as.integer;
    const int64_t most = top_k > 0 && top_k < vocabulary ? top_k : vocabulary;
    const dp_value probs = dp_compose_as(steps, dp_rows(steps, TOP_P(PROBS), rows), DP_F32);
    const dp_value p = dp_insert(steps, dp_rows(steps, TOP_P(P), rows), 1);
    const dp_value u = dp_insert(steps, dp_rows(steps, TOP_P(U), rows), 1);
    check_range(steps, probs, 1);
    check_range(steps, p, INFINITY);
    check_range(steps, u, 1);

    const dp_value order =
        dp_slice(steps, DO_FOR(SORT, INDICES, probs, dp_int(1), dp_bool(true)), 1, 0, most);
    const dp_value weights = weigh(steps, DO(TAKE_ALONG_AXIS, probs, order, dp_int(1)), vocabulary);
    const dp_value sums = DO(CUMSUM, weights, dp_int(1));
    const dp_value wanted = weigh(steps, DO(MINIMUM, p, dp_float((double)vocabulary)), vocabulary);
    const dp_value kept = DO(LESS, DO(SUBTRACT, sums, weights), DO(MAXIMUM, wanted, dp_int(1)));
    const dp_value total = DO(SUM, DO(WHERE, kept, weights, dp_int(0)), AXES(1), KEEPDIMS);
    fault_unless(steps, DO(LESS, dp_int(0), total));
    const dp_value passed =
        DO(SUM, DO(LESS_EQUAL, sums, share_of(steps, total, u)), AXES(1), KEEPDIMS);
    dp_compose_put(steps,
                   DO(TAKE_ALONG_AXIS, order, DO(MINIMUM, passed, dp_int(most - 1)), dp_int(1)),
                   dp_rows(steps, TOP_P(IDS), rows));
}

dp_status dp_compose_top_p_sampling(const dp_call *call)
{
    enum { VALUES_PER_TOKEN = 8 };
    dp_composer *steps = COMPOSER(call);
    const dp_tensor probs = dp_of(TOP_P(PROBS));
    FOR_EACH_BAND (rows, probs.shape[0], dp_compose_band(VALUES_PER_TOKEN * probs.shape[1]))
        sample_rows(steps, rows, probs.shape[1]);
    return steps->status;
}
