/* Comparing results, element by element. */
#include "execute.h"
#include "expected.h"

#include <devplug/numeric.h>

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* Added to the bounds of cases that are not exact: an intermediate, such as an exponential, may
 * underflow where the true result does not. */
#define UNDERFLOW_ERROR 1024 /* times the smallest normal number */

typedef struct mismatch {
    int64_t count;
    int64_t index; /* of the worst element, as are the rest */
    double excess; /* its error over its bound */
    double want;
    double bound;
} mismatch;

typedef struct element_text {
    char text[256];
} element_text;

static double value_at(const dp_tensor *tensor, int64_t index)
{
    return dp_load(tensor->dtype, tensor->data, index);
}

/* "out[2, 5] is 1.5 (0x3fc0)" */
static element_text describe(const char *name, const dp_tensor *tensor, int64_t index)
{
    const int64_t width = dp_dtype_bytes(tensor->dtype);
    char position[DP_MAX_RANK * 22] = "";
    element_text result;
    size_t used = 0;
    uint64_t bits = 0;
    for (int32_t axis = 0; axis < tensor->rank; axis++)
        used +=
            (size_t)snprintf(position + used, sizeof position - used, "%s%" PRId64,
                             axis ? ", " : "", index / tensor->strides[axis] % tensor->shape[axis]);
    memcpy(&bits, (const char *)tensor->data + index * width, (size_t)width);
    snprintf(result.text, sizeof result.text, "%.32s[%s] is %.9g (0x%0*" PRIx64 ")", name, position,
             value_at(tensor, index), (int)(2 * width), bits);
    return result;
}

static void note(mismatch *worst, int64_t index, double got, double want, double bound)
{
    const double error = fabs(got - want);
    const double excess = isnan(error) ? INFINITY : error / fmax(bound, DBL_MIN * 0x1p200);
    if (worst->count++ == 0 || excess > worst->excess)
        *worst = (mismatch){worst->count, index, excess, want, bound};
}

/* Worth saying only where the poison is a NaN; in an integer it is an ordinary number. */
static const char *poison_hint(const dp_tensor *got, int64_t index)
{
    const int64_t width = dp_dtype_bytes(got->dtype);
    const unsigned char *bytes = (const unsigned char *)got->data + index * width;
    bool poison = dp_dtype_is_float(got->dtype);
    for (int64_t at = 0; at < width; at++)
        poison = poison && bytes[at] == DP_POISON_FIRST;
    return poison ? "; those bits are the poison: it was not written, or was computed from memory "
                    "outside the inputs"
                  : "";
}

static bool conclude(const char *name, const dp_tensor *got, const mismatch *worst,
                     const char *source, dp_report *report)
{
    if (worst->count == 0)
        return true;
    dp_report allowance = {0};
    if (isfinite(worst->want))
        dp_report_set(&allowance, " and allows an error of %.3g before rounding", worst->bound);
    return dp_report_fail(
        report, "%s, but %s is %.9g%s; %" PRId64 " of %" PRId64 " elements are wrong%s",
        describe(name, got, worst->index).text, source, worst->want, allowance.text, worst->count,
        dp_tensor_count(got), poison_hint(got, worst->index));
}

static double round_to(dp_dtype dtype, double value)
{
    union {
        double f64;
        float f32;
        int64_t i64;
        int32_t i32;
        uint16_t small;
    } room = {0};
    dp_store(dtype, &room, 0, value);
    return dp_load(dtype, &room, 0);
}

/* Whether `got` is the rounding of some number within `bound` of `want`. */
static bool is_near(dp_dtype dtype, double got, double want, double bound)
{
    if (isnan(want) || isnan(got))
        return isnan(want) && isnan(got);
    if (fabs(got - want) <= bound)
        return true;
    return got > want ? got <= round_to(dtype, want + bound) : got >= round_to(dtype, want - bound);
}

/* Whether an infinity ends as infinity or as NaN depends on the order of a formula's steps. */
static bool is_other_overflow(double got, double want)
{
    return (isnan(got) && isinf(want)) || (isinf(got) && isnan(want));
}

static bool is_same(const dp_tensor *got, const dp_tensor *want, int64_t index, bool any_nan)
{
    const int64_t width = dp_dtype_bytes(got->dtype);
    return memcmp((const char *)got->data + index * width, (const char *)want->data + index * width,
                  (size_t)width) == 0 ||
           (any_nan && isnan(value_at(got, index)) && isnan(value_at(want, index)));
}

static bool conclude_bits(const char *name, const dp_tensor *got, const dp_tensor *want,
                          const mismatch *worst, const char *other, dp_report *report)
{
    return worst->count == 0 ||
           dp_report_fail(report, "%s, but %s %s; %" PRId64 " of %" PRId64 " elements differ",
                          describe(name, got, worst->index).text, other,
                          describe(name, want, worst->index).text, worst->count,
                          dp_tensor_count(got));
}

double dp_smallest_normal(dp_dtype dtype)
{
    switch (dtype) {
    case DP_F8E4M3:
        return 0x1p-6;
    case DP_F8E5M2:
    case DP_F16:
        return 0x1p-14;
    case DP_BF16:
    case DP_F32:
        return FLT_MIN;
    case DP_F64:
        return DBL_MIN;
    default:
        return 0;
    }
}

/* One result of a device, beside what it should be. */
typedef struct comparison {
    const dp_tensor *got;
    const dp_tensor *want;
    const dp_tensor *bounds; /* NULL where bits must match */
    double floor;
    bool any_nan;
    bool any_overflow;
} comparison;

static comparison compare(const dp_case *test, const dp_expected *expected, uint32_t index,
                          const dp_tensor *got)
{
    const bool bitwise = expected->bitwise || !dp_dtype_is_float(got->dtype);
    const double smallest = got->dtype == DP_F64 ? DBL_MIN : FLT_MIN;
    return (comparison){.got = got,
                        .want = &expected->results.tensors[index],
                        .bounds = bitwise ? NULL : &expected->bounds.tensors[index],
                        .floor =
                            test->source->flags & DP_CASE_EXACT ? 0 : UNDERFLOW_ERROR * smallest,
                        .any_nan = !(test->def->flags & DP_OP_KEEPS_BITS),
                        .any_overflow = expected->variant == DP_VARIANT_INFINITY};
}

static double bound_at(const comparison *pair, int64_t index)
{
    if (!pair->bounds)
        return 0;
    const double bound = value_at(pair->bounds, index);
    return (isfinite(bound) ? bound : 0) + pair->floor;
}

static bool agrees(const comparison *pair, int64_t index)
{
    if (!pair->bounds)
        return is_same(pair->got, pair->want, index, pair->any_nan);
    const double got = value_at(pair->got, index);
    const double want = value_at(pair->want, index);
    return is_near(pair->got->dtype, got, want, bound_at(pair, index)) ||
           (pair->any_overflow && is_other_overflow(got, want));
}

/* The smallest normal number counts, since it may be the rounding of a smaller one. */
static bool is_flushed(const comparison *pair, int64_t index)
{
    return value_at(pair->got, index) == 0 &&
           fabs(value_at(pair->want, index)) - bound_at(pair, index) <=
               dp_smallest_normal(pair->got->dtype);
}

static inline int64_t skip_rounded(bool is_f16, const uint16_t *got, const float *want,
                                   int64_t index, int64_t count)
{
    const dp_dtype dtype = is_f16 ? DP_F16 : DP_BF16;
    while (index < count && got[index] == dp_small_float_encode(dtype, want[index]))
        index++;
    return index;
}

/* The first element from `index` on that is not plainly right, or `count`. Few are, and `agrees`
 * costs several times as much. */
static int64_t next_doubtful(const comparison *pair, int64_t index, int64_t count)
{
    const float *want = pair->want->data;
    const float *got = pair->got->data;
    if (!pair->bounds || pair->want->dtype != DP_F32)
        return index;
    if (pair->got->dtype == DP_F16)
        return skip_rounded(true, pair->got->data, want, index, count);
    if (pair->got->dtype == DP_BF16)
        return skip_rounded(false, pair->got->data, want, index, count);
    while (pair->got->dtype == DP_F32 && index < count &&
           fabs((double)got[index] - want[index]) <= bound_at(pair, index))
        index++;
    return index;
}

static bool judge_result(const char *name, const comparison *strict, const comparison *flushed,
                         dp_report *report)
{
    const dp_tensor *got = strict->got;
    const int64_t count = dp_tensor_count(got);
    mismatch worst = {0};
    if (!strict->bounds && memcmp(got->data, strict->want->data, dp_tensor_bytes(got)) == 0)
        return true;
    for (int64_t i = next_doubtful(strict, 0, count); i < count;
         i = next_doubtful(strict, i + 1, count))
        if (!agrees(strict, i) &&
            !(flushed && (agrees(flushed, i) || is_flushed(strict, i) || is_flushed(flushed, i))))
            note(&worst, i, value_at(got, i), value_at(strict->want, i), bound_at(strict, i));
    return strict->bounds
               ? conclude(name, got, &worst, "the reference", report)
               : conclude_bits(name, got, strict->want, &worst, "in the reference", report);
}

bool dp_judge_results(const dp_case *test, const dp_expected *expected, const dp_expected *flushed,
                      const dp_operands *results, dp_report *report)
{
    for (uint32_t i = 0; i < results->count; i++) {
        if (!dp_case_writes(test, i))
            continue;
        const dp_tensor *got = &results->tensors[i];
        const comparison strict = compare(test, expected, i, got);
        const comparison lenient = compare(test, flushed ? flushed : expected, i, got);
        if (!judge_result(dp_case_arg_name(test, i), &strict, flushed ? &lenient : NULL, report))
            return false;
    }
    return true;
}

bool dp_judge_known(const dp_case *test, const dp_operands *results, dp_report *report)
{
    for (uint32_t index = 0; index < results->count; index++) {
        const dp_recipe *recipe = &test->recipes[index];
        const dp_tensor *got = &results->tensors[index];
        mismatch worst = {0};
        if (!dp_case_writes(test, index) || recipe->known.count == 0)
            continue;
        const double bound = dp_dtype_is_float(got->dtype) ? recipe->known_within : 0;
        for (int64_t i = recipe->known_from; i < dp_tensor_count(got); i++) {
            const double want = recipe->known.at[(i - recipe->known_from) % recipe->known.count];
            if (!is_near(got->dtype, value_at(got, i), want, bound))
                note(&worst, i, value_at(got, i), want, bound);
        }
        if (!conclude(dp_case_arg_name(test, index), got, &worst, "the known answer", report))
            return false;
    }
    return true;
}

bool dp_judge_repeat(const dp_case *test, const dp_operands *first, const dp_operands *second,
                     dp_report *report)
{
    for (uint32_t index = 0; index < first->count; index++) {
        const dp_tensor *got = &first->tensors[index];
        const dp_tensor *again = &second->tensors[index];
        mismatch worst = {0};
        if (!dp_case_writes(test, index) ||
            memcmp(got->data, again->data, dp_tensor_bytes(got)) == 0)
            continue;
        for (int64_t i = 0; i < dp_tensor_count(got); i++)
            if (!is_same(got, again, i, false))
                note(&worst, i, value_at(got, i), value_at(again, i), 0);
        return conclude_bits(dp_case_arg_name(test, index), got, again, &worst,
                             "when the call is repeated over other poison", report);
    }
    return true;
}
