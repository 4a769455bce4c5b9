#include "packing.h"

#include "views.h"

dp_value dp_compose_lengths(dp_composer *steps, dp_value starts, int64_t rows)
{
    const int64_t count = dp_of(starts).shape[0] - 1;
    const dp_value ends = dp_slice(steps, starts, 0, 1, count);
    const dp_value lengths = DO(SUBTRACT, ends, dp_slice(steps, starts, 0, 0, count));
    dp_compose_fault_if(steps, DO(NOT_EQUAL, dp_slice(steps, starts, 0, 0, 1), dp_int(0)));
    dp_compose_fault_if(steps,
                        DO(LOGICAL_OR, DO(LESS, lengths, dp_int(0)), DO(LESS, dp_int(rows), ends)));
    return lengths;
}

dp_packing dp_compose_packing(dp_composer *steps, dp_value starts, int64_t rows)
{
    const int64_t count = dp_of(starts).shape[0] - 1;
    const dp_value ends = dp_slice(steps, starts, 0, 1, count);
    dp_packing packing = {.lengths = dp_compose_lengths(steps, starts, rows)};

    /* A row's sequence is the number of those that end at it or before. */
    const dp_value marks = dp_compose_full(steps, dp_int(0), DP_I64, SHAPE(rows + 1));
    DO(INDEX_PUT, marks, dp_insert(steps, ends, 1), dp_int(1), dp_bool(true), marks);
    const dp_value ended = DO(CUMSUM, dp_slice(steps, marks, 0, 0, rows));
    packing.owned = DO(LESS, ended, dp_int(count));
    packing.owners = DO(WHERE, packing.owned, ended, dp_int(0));
    packing.places =
        DO(SUBTRACT, dp_compose_count(steps, rows), DO(INDEX_SELECT, starts, packing.owners));
    return packing;
}

dp_value dp_compose_causal_ends(dp_composer *steps, const dp_packing *rows, dp_value key_counts)
{
    const dp_value earlier =
        DO(INDEX_SELECT, DO(SUBTRACT, key_counts, rows->lengths), rows->owners);
    return DO(WHERE, rows->owned, DO(ADD, DO(ADD, earlier, rows->places), dp_int(1)), dp_int(0));
}

dp_value dp_compose_indices(dp_composer *steps, uint32_t index, int64_t least, int64_t end)
{
    const dp_value indices = dp_compose_as(steps, steps->call->args[index], DP_I64);
    dp_compose_fault_if(steps, DO(LOGICAL_OR, DO(LESS, indices, dp_int(least)),
                                  DO(LESS, dp_int(end - 1), indices)));
    return indices;
}

dp_value dp_compose_starts(dp_composer *steps, dp_value lengths)
{
    return DO(CONCAT, dp_compose_full(steps, dp_int(0), DP_I64, SHAPE(1)), DO(CUMSUM, lengths));
}

dp_value dp_stack_indices(dp_composer *steps, const dp_value *parts, int32_t count, int32_t rank,
                          const int64_t *shape)
{
    dp_tensor column = dp_tensor_make(NULL, DP_I64, rank, shape);
    const dp_value stack = dp_compose_empty(steps, DP_I64, SHAPE(dp_tensor_count(&column), count));
    for (int32_t axis = 0; axis < rank; axis++)
        column.strides[axis] *= count;
    for (int32_t part = 0; part < count; part++) {
        column.data = dp_of(dp_slice(steps, stack, 1, part, 1)).data;
        dp_compose_put(steps, parts[part], dp_compose_keep(steps, column));
    }
    return stack;
}
