/* Gathers as take_along_axis, and scatters as index_put. */
#include "packing.h"
#include "views.h"

/* The slices of x along `axis` that the vector `indices` names. */
static dp_value take(dp_composer *steps, dp_value x, dp_value indices, int32_t axis)
{
    return DO(TAKE_ALONG_AXIS, x, dp_along(steps, indices, axis, dp_of(x).rank), dp_int(axis));
}

dp_status dp_compose_index_select(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value *args = call->args;
    const dp_value taken =
        take(steps, args[DP_INDEX_SELECT_X], dp_flatten(steps, args[DP_INDEX_SELECT_INDICES]),
             (int32_t)args[DP_INDEX_SELECT_AXIS].as.integer);
    return dp_compose_store(steps, taken, DP_INDEX_SELECT_OUT);
}

/* Unlike the other indexing operators, embedding takes no negative index. */
static dp_value token_ids(dp_composer *steps, uint32_t index)
{
    const dp_value ids = dp_flatten(steps, dp_compose_as(steps, steps->call->args[index], DP_I64));
    dp_compose_fault_if(steps, DO(LESS, ids, dp_int(0)));
    return ids;
}

dp_status dp_compose_embedding(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    return dp_compose_store(
        steps, take(steps, call->args[DP_EMBEDDING_WEIGHT], token_ids(steps, DP_EMBEDDING_X), 0),
        DP_EMBEDDING_OUT);
}

dp_status dp_compose_embedding_bwd(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_tensor *dweight = dp_call_tensor(call, DP_EMBEDDING_BWD_DWEIGHT);
    const dp_value padding = call->args[DP_EMBEDDING_BWD_PADDING_INDEX];
    const dp_value ids = dp_insert(steps, token_ids(steps, DP_EMBEDDING_BWD_X), 1);
    dp_value rows = dp_reshape(steps, dp_compose_input(steps, DP_EMBEDDING_BWD_DOUT),
                               SHAPE(dp_of(ids).shape[0], dweight->shape[1]));
    if (dp_given(padding))
        rows = DO(WHERE, DO(EQUAL, ids, padding), dp_int(0), rows);
    const dp_value sums =
        dp_compose_full(steps, dp_int(0), dp_widened(dweight->dtype), 2, dweight->shape);
    return dp_compose_store(steps, DO(INDEX_PUT, sums, ids, rows, dp_bool(true), sums),
                            DP_EMBEDDING_BWD_DWEIGHT);
}

dp_status dp_compose_index_add(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value *args = call->args;
    dp_tensor slices = dp_of(args[DP_INDEX_ADD_X]);
    const int32_t axis = dp_axis_index(args[DP_INDEX_ADD_AXIS].as.integer, &slices);
    slices.shape[axis] = dp_tensor_count(args[DP_INDEX_ADD_INDICES].as.tensor);
    const dp_value terms = dp_reshape(
        steps, DO(MULTIPLY, dp_compose_input(steps, DP_INDEX_ADD_SOURCE), args[DP_INDEX_ADD_ALPHA]),
        slices.rank, slices.shape);
    const dp_value x = dp_move_axis(steps, args[DP_INDEX_ADD_X], axis, 0);
    const dp_value indices = dp_flatten(steps, args[DP_INDEX_ADD_INDICES]);
    const dp_value places = dp_insert(steps, indices, 1);
    const bool narrow = dp_widened(slices.dtype) != slices.dtype;
    dp_value values = dp_move_axis(steps, terms, axis, 0);
    if (narrow) { /* only the indexed slices come back from f32, so the others keep their bits */
        const dp_value sums = dp_compose_as(steps, x, DP_F32);
        DO(INDEX_PUT, sums, places, values, dp_bool(true), sums);
        values = dp_compose_as(steps, take(steps, sums, indices, 0), slices.dtype);
    }
    DO(INDEX_PUT, x, places, values, dp_bool(!narrow),
       dp_move_axis(steps, args[DP_INDEX_ADD_OUT], axis, 0));
    return steps->status;
}

/* An index into x for each element of `places`, to whose shape x broadcasts. `replacement`, if
 * given, has those on `axis`. */
static dp_value coordinate_rows(dp_composer *steps, const dp_tensor *x, const dp_tensor *places,
                                int32_t axis, dp_value replacement)
{
    dp_value parts[DP_MAX_RANK];
    for (int32_t own = 0; own < x->rank; own++)
        parts[own] = own == axis && dp_given(replacement)
                         ? replacement
                         : dp_along(steps, dp_compose_count(steps, x->shape[own]), own, x->rank);
    return dp_stack_indices(steps, parts, x->rank, places->rank, places->shape);
}

dp_status dp_compose_put_along_axis(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value *args = call->args;
    const dp_value indices = args[DP_PUT_ALONG_AXIS_INDICES];
    const dp_tensor *x = args[DP_PUT_ALONG_AXIS_X].as.tensor;
    const int32_t axis = dp_axis_index(args[DP_PUT_ALONG_AXIS_AXIS].as.integer, x);
    dp_tensor places = dp_of(indices);
    for (int32_t own = 0; own < x->rank; own++)
        if (own != axis && places.shape[own] == 1)
            places.shape[own] = x->shape[own];
    const dp_value values = dp_flatten(
        steps, dp_expand(steps, args[DP_PUT_ALONG_AXIS_VALUES], places.rank, places.shape));
    DO(INDEX_PUT, args[DP_PUT_ALONG_AXIS_X], coordinate_rows(steps, x, &places, axis, indices),
       values, args[DP_PUT_ALONG_AXIS_ACCUMULATE], args[DP_PUT_ALONG_AXIS_OUT]);
    return steps->status;
}

/* Stores those of `rows` that the vector `kept` marks, then `filler`, in `out`, and their number in
 * the argument after it. The other rows all go to one spare place at the end. */
static dp_status compact(dp_composer *steps, dp_value kept, dp_value rows, int64_t filler,
                         uint32_t out)
{
    const dp_value target = dp_plain_bits(steps, steps->call->args[out]);
    dp_tensor room = dp_of(target);
    const int64_t count = room.shape[0]++;
    const dp_value places = DO(WHERE, kept, DO(ADD, DO(CUMSUM, kept), dp_int(-1)), dp_int(count));
    const dp_value packed =
        dp_compose_full(steps, dp_int(filler), room.dtype, room.rank, room.shape);
    DO(INDEX_PUT, packed, dp_insert(steps, places, 1), dp_plain_bits(steps, rows), dp_none(),
       packed);
    dp_compose_store(steps, DO(SUM, kept), out + 1);
    return dp_compose_put(steps, dp_slice(steps, packed, 0, 0, count), target);
}

dp_status dp_compose_masked_select(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value x = call->args[DP_MASKED_SELECT_X];
    const dp_value mask = call->args[DP_MASKED_SELECT_MASK];
    dp_tensor both;
    dp_broadcast_shapes(x.as.tensor, mask.as.tensor, 0, &both);
    const dp_value kept = dp_flatten(steps, dp_expand(steps, mask, both.rank, both.shape));
    return compact(steps, kept, dp_flatten(steps, dp_expand(steps, x, both.rank, both.shape)), 0,
                   DP_MASKED_SELECT_OUT);
}

dp_status dp_compose_nonzero(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value x = call->args[DP_NONZERO_X];
    const dp_value kept = dp_flatten(steps, dp_compose_as(steps, x, DP_BOOL));
    return compact(steps, kept, coordinate_rows(steps, x.as.tensor, x.as.tensor, 0, dp_none()), -1,
                   DP_NONZERO_OUT);
}

dp_status dp_compose_repeat_interleave(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value *args = call->args;
    const dp_value given_axis = args[DP_REPEAT_INTERLEAVE_AXIS];
    const dp_value x = dp_given(given_axis) ? args[DP_REPEAT_INTERLEAVE_X]
                                            : dp_flatten(steps, args[DP_REPEAT_INTERLEAVE_X]);
    const dp_tensor *out = dp_call_tensor(call, DP_REPEAT_INTERLEAVE_OUT);
    const int32_t axis = dp_axis_index(given_axis.as.integer, out);
    dp_value sources;
    if (dp_given(args[DP_REPEAT_INTERLEAVE_COUNTS])) {
        const dp_value counts =
            dp_expand(steps, dp_compose_as(steps, args[DP_REPEAT_INTERLEAVE_COUNTS], DP_I64),
                      SHAPE(dp_of(x).shape[axis]));
        dp_compose_fault_if(steps, DO(NOT_EQUAL, DO(SUM, counts), dp_int(out->shape[axis])));
        sources =
            dp_compose_packing(steps, dp_compose_starts(steps, counts), out->shape[axis]).owners;
    } else {
        sources = DO(FLOOR_DIVIDE, dp_compose_count(steps, out->shape[axis]),
                     args[DP_REPEAT_INTERLEAVE_REPEATS]);
    }
    return dp_compose_store(steps, take(steps, x, sources, axis), DP_REPEAT_INTERLEAVE_OUT);
}
