/* Comparing results, element by element. */
#include "expected.h"

#include <devplug/numeric.h>

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* Added to every bound: an intermediate below f32's normal numbers may be flushed or clamped. */
#define UNDERFLOW_ERROR (1024 * (double)FLT_MIN)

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

static bool conclude(const char *name, const dp_tensor *got, const mismatch *worst,
                     const char *source, dp_report *report)
{
    return worst->count == 0 ||
           dp_report_fail(report,
                          "%s, but %s is %.9g and allows an error of %.3g before rounding; %" PRId64
                          " of %" PRId64 " elements are wrong",
                          describe(name, got, worst->index).text, source, worst->want, worst->bound,
                          worst->count, dp_tensor_count(got));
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

static mismatch compare_near(const dp_expected *expected, uint32_t index, const dp_tensor *got)
{
    const float *bounds = expected->bounds.tensors[index].data;
    const int64_t count = dp_tensor_count(got);
    const double floor = dp_dtype_is_float(got->dtype) ? UNDERFLOW_ERROR : 0;
    mismatch worst = {0};
    for (int64_t i = 0; i < count; i++) {
        const double value = value_at(got, i);
        const double want = value_at(&expected->results.tensors[index], i);
        const double bound = (isfinite(bounds[i]) ? bounds[i] : 0) + floor;
        if (!is_near(got->dtype, value, want, bound) &&
            !(expected->variant == DP_VARIANT_INFINITY && is_other_overflow(value, want)))
            note(&worst, i, value, want, bound);
    }
    return worst;
}

static mismatch compare_bits(const dp_tensor *got, const dp_tensor *want, bool any_nan)
{
    const int64_t width = dp_dtype_bytes(got->dtype);
    mismatch worst = {0};
    if (memcmp(got->data, want->data, dp_tensor_bytes(got)) == 0)
        return worst;
    for (int64_t i = 0; i < dp_tensor_count(got); i++)
        if (memcmp((const char *)got->data + i * width, (const char *)want->data + i * width,
                   (size_t)width) != 0 &&
            !(any_nan && isnan(value_at(got, i)) && isnan(value_at(want, i))))
            note(&worst, i, value_at(got, i), value_at(want, i), 0);
    return worst;
}

static bool judge_bits(const char *name, const dp_tensor *got, const dp_tensor *want, bool any_nan,
                       const char *other, dp_report *report)
{
    const mismatch worst = compare_bits(got, want, any_nan);
    return worst.count == 0 ||
           dp_report_fail(report, "%s, but %s %s; %" PRId64 " of %" PRId64 " elements differ",
                          describe(name, got, worst.index).text, other,
                          describe(name, want, worst.index).text, worst.count,
                          dp_tensor_count(got));
}

static bool judge_result(const dp_case *test, const dp_expected *expected, uint32_t index,
                         const dp_tensor *got, dp_report *report)
{
    const char *name = dp_case_arg_name(test, index);
    if (expected->bitwise)
        return judge_bits(name, got, &expected->results.tensors[index],
                          !(test->def->flags & DP_OP_KEEPS_BITS), "in the reference", report);
    const mismatch worst = compare_near(expected, index, got);
    return conclude(name, got, &worst, "the reference", report);
}

bool dp_judge_results(const dp_case *test, const dp_expected *expected, const dp_operands *results,
                      dp_report *report)
{
    for (uint32_t i = 0; i < results->count; i++)
        if (dp_case_writes(test, i) &&
            !judge_result(test, expected, i, &results->tensors[i], report))
            return false;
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
    for (uint32_t i = 0; i < first->count; i++)
        if (dp_case_writes(test, i) &&
            !judge_bits(dp_case_arg_name(test, i), &first->tensors[i], &second->tensors[i], false,
                        "when the call is repeated over other poison", report))
            return false;
    return true;
}
