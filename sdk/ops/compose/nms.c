/* nms. The overlaps come in bands of rows, but whether a box survives depends on all before it,
 * so each box costs two small calls. */
#include "bits.h"
#include "views.h"

/* The boxes by falling score. */
typedef struct ranking {
    int64_t count;
    dp_value low, high; /* [2, N]: x1 and y1, and x2 and y2 */
    dp_value areas;
    dp_value categories;
} ranking;

static dp_value area_of(dp_composer *steps, dp_value sides)
{
    const dp_value widths = dp_pick(steps, sides, 0);
    return DO(MULTIPLY, widths, dp_pick(steps, sides, 1));
}

static ranking rank_boxes(dp_composer *steps, dp_value order)
{
    const dp_value categories = steps->call->args[DP_NMS_CATEGORIES];
    const dp_value boxes = dp_move_axis(steps, dp_compose_input(steps, DP_NMS_BOXES), 0, 1);
    const dp_value corners = DO(INDEX_SELECT, boxes, order, dp_int(1));
    ranking ranked = {.count = dp_of(order).shape[0],
                      .low = dp_slice(steps, corners, 0, 0, 2),
                      .high = dp_slice(steps, corners, 0, 2, 2)};
    ranked.areas = area_of(steps, DO(SUBTRACT, ranked.high, ranked.low));
    if (dp_given(categories))
        ranked.categories = DO(INDEX_SELECT, dp_compose_as(steps, categories, DP_I64), order);
    return ranked;
}

/* `op` of each pair, along the last axis, of one of the band and one from the band's first on. */
static dp_value pairwise(dp_composer *steps, dp_op op, dp_value x, dp_band band)
{
    const dp_value own = dp_slice(steps, x, -1, band.first, band.count);
    const dp_value later = dp_slice(steps, x, -1, band.first, band.length - band.first);
    return dp_compose_step(steps, op, DP_OP_OUTPUT_FIRST,
                           DP_VALUES(dp_insert(steps, own, -1), dp_insert(steps, later, -2)));
}

static dp_value conflicts_of(dp_composer *steps, const ranking *boxes, dp_band band)
{
    const dp_value sides = pairwise(steps, DP_OP_MINIMUM, boxes->high, band);
    DO(SUBTRACT, sides, pairwise(steps, DP_OP_MAXIMUM, boxes->low, band), sides);
    const dp_value shared = area_of(steps, DO(MAXIMUM, sides, dp_float(0), sides));
    const dp_value joined = DO(SUBTRACT, pairwise(steps, DP_OP_ADD, boxes->areas, band), shared);
    const dp_value close =
        DO(LESS, steps->call->args[DP_NMS_THRESHOLD], dp_exact_quotient(steps, shared, joined));
    return dp_given(boxes->categories)
               ? DO(LOGICAL_AND, close, pairwise(steps, DP_OP_EQUAL, boxes->categories, band))
               : close;
}

static dp_value survivors_of(dp_composer *steps, const ranking *boxes)
{
    enum { VALUES_PER_PAIR = 16 };
    const dp_value alive = dp_compose_full(steps, dp_int(1), DP_BOOL, SHAPE(boxes->count));
    const dp_value no = dp_compose_full(steps, dp_int(0), DP_BOOL, SHAPE(1));
    FOR_EACH_BAND (band, boxes->count, dp_compose_band(VALUES_PER_PAIR * boxes->count)) {
        const dp_value conflicts = conflicts_of(steps, boxes, band);
        const int64_t length = boxes->count - band.first;
        const dp_value later = dp_slice(steps, alive, 0, band.first, length);
        const dp_value before = dp_compose_count(steps, band.count);
        /* A box suppresses only those after it. Rows of one length share one plan. */
        const dp_value behind =
            DO(LESS, dp_insert(steps, before, 1), dp_compose_count(steps, length));
        DO(LOGICAL_AND, conflicts, behind, conflicts);
        FOR_EACH_BAND (box, band.count, 1) {
            const dp_value row = dp_pick(steps, conflicts, box.first);
            DO(WHERE, DO(WHERE, dp_rows(steps, later, box), row, no), no, later, later);
        }
    }
    return alive;
}

static dp_value falling_order(dp_composer *steps, dp_value x)
{
    return DO_FOR(SORT, INDICES, x, dp_int(0), dp_bool(true));
}

dp_status dp_compose_nms(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value order = falling_order(steps, dp_compose_input(steps, DP_NMS_SCORES));
    const ranking boxes = rank_boxes(steps, order);
    const dp_value alive = survivors_of(steps, &boxes);
    const dp_value kept = DO(WHERE, alive, order, dp_int(-1));
    const dp_value flags = dp_compose_as(steps, alive, DP_I64);
    dp_compose_store(steps, DO(INDEX_SELECT, kept, falling_order(steps, flags)), DP_NMS_INDICES);
    return dp_compose_store(steps, DO(SUM, flags), DP_NMS_COUNT);
}
