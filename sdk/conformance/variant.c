#include "variant.h"
#include "random.h"

#include <devplug/numeric.h>

const char *dp_variant_name(dp_variant variant)
{
    static const char *const names[DP_VARIANT_COUNT] = {
        "plain", "padded",   "ragged",  "strided", "transposed", "reversed", "misaligned",
        "mixed", "in_place", "crossed", "packed",  "broadcast",  "nan",      "infinity"};
    return names[variant];
}

/* Whether an input holds random floats that nothing in the case depends on. */
static bool is_free(const dp_case *test, uint32_t index)
{
    const dp_recipe *recipe = &test->recipes[index];
    const dp_tensor *tensor = &test->call.tensors[index];
    return dp_case_reads(test, index) && !dp_case_writes(test, index) && !recipe->fixed &&
           recipe->fill != DP_FILL_VALUES && dp_dtype_is_float(tensor->dtype) &&
           dp_tensor_count(tensor) > 0;
}

/* The first axis that is longer than 1, or the rank. */
static int32_t first_long_axis(const dp_tensor *tensor)
{
    int32_t axis = 0;
    while (axis < tensor->rank && tensor->shape[axis] <= 1)
        axis++;
    return axis;
}

static bool can_broadcast(const dp_case *test, uint32_t index)
{
    const dp_tensor *tensor = &test->call.tensors[index];
    return is_free(test, index) && !test->recipes[index].placed &&
           first_long_axis(tensor) < tensor->rank;
}

/* The first input keeps its values where others can repeat, so that results still differ by row.
 * Alone, it repeats whole rows only: a sum of equal terms rounds the same way at every step. */
static bool is_broadcast(const dp_case *test, uint32_t index)
{
    bool earlier = false;
    bool later = false;
    for (uint32_t i = 0; i < test->call.count; i++) {
        earlier |= i < index && is_free(test, i);
        later |= i > index && can_broadcast(test, i);
    }
    const dp_tensor *tensor = &test->call.tensors[index];
    return can_broadcast(test, index) &&
           (earlier || (!later && first_long_axis(tensor) < tensor->rank - 1));
}

bool dp_variant_alters(const dp_case *test, dp_variant variant, uint32_t index)
{
    if (variant == DP_VARIANT_BROADCAST)
        return is_broadcast(test, index);
    if (variant == DP_VARIANT_INFINITY)
        return is_free(test, index) && !test->recipes[index].no_infinity;
    return variant == DP_VARIANT_NAN && is_free(test, index);
}

static bool can_alias(const dp_case *test, uint32_t output, uint32_t input)
{
    const dp_tensor *out = &test->call.tensors[output];
    const dp_tensor *in = &test->call.tensors[input];
    return dp_def_arg(test->def, output)->may_alias >> input & 1 && dp_case_writes(test, output) &&
           dp_case_reads(test, input) && !test->recipes[input].placed && in->dtype == out->dtype &&
           in->rank == out->rank &&
           memcmp(in->shape, out->shape, (size_t)in->rank * sizeof *in->shape) == 0;
}

uint32_t dp_variant_owner(const dp_case *test, dp_variant variant, uint32_t index)
{
    const uint32_t count = test->call.count;
    uint32_t taken = 0;
    uint32_t owner = index;
    if (variant != DP_VARIANT_IN_PLACE && variant != DP_VARIANT_CROSSED)
        return index;
    for (uint32_t output = 0; output <= index; output++) {
        owner = output;
        for (uint32_t step = 0; step < count && owner == output; step++) {
            const uint32_t input = variant == DP_VARIANT_CROSSED ? count - 1 - step : step;
            if (!(taken >> input & 1) && can_alias(test, output, input)) {
                owner = input;
                taken |= 1U << input;
            }
        }
    }
    return owner;
}

static bool affects(const dp_case *test, dp_variant variant, uint32_t index)
{
    const dp_tensor *tensor = &test->call.tensors[index];
    const bool movable = !test->recipes[index].placed && dp_tensor_count(tensor) > 0;
    switch (variant) {
    case DP_VARIANT_PADDED:
    case DP_VARIANT_RAGGED:
    case DP_VARIANT_TRANSPOSED:
        return movable && tensor->rank >= 2;
    case DP_VARIANT_IN_PLACE:
        return dp_variant_owner(test, variant, index) != index;
    case DP_VARIANT_CROSSED:
        return dp_variant_owner(test, variant, index) !=
               dp_variant_owner(test, DP_VARIANT_IN_PLACE, index);
    case DP_VARIANT_PACKED:
        return test->recipes[index].constant;
    default:
        return variant >= DP_VARIANT_BROADCAST ? dp_variant_alters(test, variant, index) : movable;
    }
}

bool dp_variant_applies(const dp_case *test, dp_variant variant)
{
    bool affected = false;
    bool known = false;
    if (variant == DP_VARIANT_PLAIN)
        return true;
    if (test->source->flags & DP_CASE_LARGE || test->rows ||
        (test->fault && variant != DP_VARIANT_MIXED))
        return false;
    for (uint32_t i = 0; i < test->call.count; i++) {
        affected |= dp_operands_has(&test->call, i) && affects(test, variant, i);
        known |= test->recipes[i].known.count > 0;
    }
    return affected && !(known && variant >= DP_VARIANT_BROADCAST);
}

static void lay_out(dp_variant layout, dp_tensor *tensor)
{
    const int32_t last = tensor->rank - 1;
    int64_t stride = layout == DP_VARIANT_STRIDED ? 2 : 1;
    for (int32_t step = 0; step <= last; step++) {
        const bool swapped = layout == DP_VARIANT_TRANSPOSED && last > 0 && step < 2;
        const int32_t axis = last - (swapped ? 1 - step : step);
        tensor->strides[axis] = layout == DP_VARIANT_REVERSED ? -stride : stride;
        stride *= tensor->shape[axis] > 0 ? tensor->shape[axis] : 1;
        if (layout == DP_VARIANT_PADDED)
            stride = (stride / 16 + 1) * 16;
        else if (layout == DP_VARIANT_RAGGED)
            stride++;
    }
}

int64_t dp_variant_place(const dp_case *test, dp_variant variant, uint64_t seed, uint32_t index,
                         dp_tensor *tensor)
{
    const dp_recipe *recipe = &test->recipes[index];
    dp_variant layout = recipe->placed ? DP_VARIANT_PLAIN : variant;
    if (layout == DP_VARIANT_MIXED) {
        /* Half stay plain, to catch a kernel that looks at one tensor's layout and assumes the
         * rest. */
        uint64_t state = dp_random_branch(seed + test->dtype, dp_case_arg_name(test, index));
        layout = dp_random_below(&state, 2)
                     ? DP_VARIANT_PLAIN
                     : (dp_variant)(1 + dp_random_below(&state, DP_VARIANT_MIXED - 1));
    }
    lay_out(layout, tensor);
    for (uint32_t axis = 0; axis < recipe->strides.count; axis++)
        tensor->strides[axis] = (int64_t)recipe->strides.at[axis];
    if (variant == DP_VARIANT_BROADCAST && is_broadcast(test, index))
        tensor->strides[first_long_axis(tensor)] = 0;
    return layout == DP_VARIANT_MISALIGNED ? 1 + 2 * (index % 3) : recipe->offset;
}
