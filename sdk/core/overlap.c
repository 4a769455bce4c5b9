/* Whether the tensors of a call share memory. */
#include "arguments.h"

#include "util.h"

/* Views of one buffer are settled in a few steps. Strides contrived to need more than this count
 * as overlapping. */
enum { MAX_STEPS = 100000, MAX_TERMS = 2 * DP_MAX_RANK };

/* The sums of stride * k for k from 0 to most, over terms of falling stride. */
typedef struct lattice {
    struct term {
        int64_t stride, most;
    } terms[MAX_TERMS];
    int count;
} lattice;

static void add_axes(lattice *sums, const dp_tensor *tensor, bool merge_equal)
{
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        const int64_t step = tensor->strides[axis] * dp_dtype_bytes(tensor->dtype);
        const struct term term = {step < 0 ? -step : step, tensor->shape[axis] - 1};
        if (term.most == 0 || (merge_equal && term.stride == 0))
            continue;
        int at = 0;
        while (at < sums->count && sums->terms[at].stride > term.stride)
            at++;
        if (merge_equal && at < sums->count && sums->terms[at].stride == term.stride) {
            sums->terms[at].most += term.most;
            continue;
        }
        memmove(&sums->terms[at + 1], &sums->terms[at], (size_t)(sums->count++ - at) * sizeof term);
        sums->terms[at] = term;
    }
}

static int64_t reach_from(const lattice *sums, int first)
{
    int64_t reach = 0;
    for (int i = first; i < sums->count; i++)
        reach += sums->terms[i].stride * sums->terms[i].most;
    return reach;
}

/* Whether the terms from `first` on have a sum from `low` to `high`. */
static bool reaches(const lattice *sums, int first, int64_t low, int64_t high, int *steps)
{
    if (first == sums->count || ++*steps > MAX_STEPS)
        return *steps > MAX_STEPS || (low <= 0 && high >= 0);
    const struct term *term = &sums->terms[first];
    const int64_t least = low - reach_from(sums, first + 1);
    for (int64_t k = least > 0 ? (least + term->stride - 1) / term->stride : 0;
         k <= term->most && k * term->stride <= high; k++)
        if (reaches(sums, first + 1, low - k * term->stride, high - k * term->stride, steps))
            return true;
    return false;
}

/* Counting a's elements up from its first byte and b's down from its last, two of them touch when
 * their distances add up to the distance between those bytes, less at most their two widths. */
bool dpi_tensors_overlap(const dp_tensor *a, const dp_tensor *b)
{
    lattice sums = {.count = 0};
    add_axes(&sums, a, true);
    add_axes(&sums, b, true);
    const int64_t distance = (int64_t)((uintptr_t)b->data - (uintptr_t)a->data) +
                             dpi_span_of(b).end - 1 - dpi_span_of(a).begin;
    const int64_t play = dp_dtype_bytes(a->dtype) + dp_dtype_bytes(b->dtype) - 2;
    int steps = 0;
    return reaches(&sums, 0, distance - play, distance, &steps);
}

bool dpi_tensor_overlaps_itself(const dp_tensor *tensor)
{
    if (dp_tensor_count(tensor) == 0)
        return false;
    lattice sums = {.count = 0};
    add_axes(&sums, tensor, false);
    for (int i = 0; i < sums.count; i++)
        if (sums.terms[i].stride <= reach_from(&sums, i + 1))
            return true;
    return false;
}

dpi_span dpi_span_of(const dp_tensor *tensor)
{
    dpi_span span = {0, dp_tensor_count(tensor) > 0};
    if (tensor->layout == 0)
        dp_tensor_span(tensor, &span.begin, &span.end);
    return span;
}

bool dpi_tensors_coincide(const dp_tensor *a, const dp_tensor *b)
{
    if (a->data != b->data || a->rank != b->rank || a->layout != b->layout ||
        dp_dtype_bytes(a->dtype) != dp_dtype_bytes(b->dtype))
        return false;
    for (int32_t axis = 0; axis < a->rank; axis++)
        if (a->shape[axis] != b->shape[axis] ||
            (a->shape[axis] > 1 && a->strides[axis] != b->strides[axis]))
            return false;
    return true;
}

/* The spans of the two meet. */
static dp_status check_pair(const dpi_arguments *arguments, uint32_t written, uint32_t other)
{
    const dp_arg_def *defs = arguments->op->def.args;
    const dp_tensor *a = dpi_argument_tensor(arguments, written);
    const dp_tensor *b = dpi_argument_tensor(arguments, other);
    const bool may_alias = defs[written].may_alias >> other & 1;
    if ((may_alias && dpi_tensors_coincide(a, b)) || (b->layout == 0 && !dpi_tensors_overlap(a, b)))
        return DP_OK;
    return dpi_invalid("%s overlaps %s; %s", defs[written].name, defs[other].name,
                       may_alias ? "they must be the very same view, or apart"
                                 : "it needs memory of its own");
}

dp_status dpi_arguments_check_addresses(const dpi_arguments *arguments, const dpi_span *spans)
{
    uintptr_t begin[DP_MAX_ARGS];
    uintptr_t end[DP_MAX_ARGS];
    uint32_t unchecked = 0;
    DPI_FOR_EACH_BIT (i, arguments->tensors) {
        const uintptr_t address = (uintptr_t)dpi_argument_tensor(arguments, i)->data;
        if (spans[i].end == 0)
            continue;
        if (!address)
            return dpi_invalid("%s has no memory: its data is NULL",
                               arguments->op->def.args[i].name);
        begin[i] = address + (uintptr_t)spans[i].begin;
        end[i] = address + (uintptr_t)spans[i].end;
        unchecked |= 1U << i;
    }
    DPI_FOR_EACH_BIT (i, dpi_arguments_written(arguments) & unchecked) {
        unchecked &= ~(1U << i);
        DPI_FOR_EACH_BIT (j, unchecked) {
            /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): set with their bit
             */
            if (begin[i] >= end[j] || begin[j] >= end[i])
                continue;
            const dp_status status = check_pair(arguments, i, j);
            if (status != DP_OK)
                return status;
        }
    }
    return DP_OK;
}

dp_status dpi_arguments_check_whole(const dpi_arguments *arguments)
{
    const dp_status status = dpi_arguments_check(arguments);
    if (status != DP_OK)
        return status;
    dpi_span spans[DP_MAX_ARGS] = {{0}};
    DPI_FOR_EACH_BIT (i, arguments->tensors)
        spans[i] = dpi_span_of(dpi_argument_tensor(arguments, i));
    return dpi_arguments_check_addresses(arguments, spans);
}
