#include "collective_cases.h"

#include <devplug/numeric.h>

#include <fnmatch.h>

/* Either side of the size at which the MPI module changes its algorithm, and three of its rounds.
 */
enum { EDGE_BYTES = 4 << 10, LONG_BYTES = 9 << 18 };

static const dp_collective_form forms[] = {
    {"all_reduce", "sum", .kind = DP_COLLECTIVE_ALL_REDUCE, .reduction = DP_REDUCE_SUM},
    {"all_reduce", "product", .kind = DP_COLLECTIVE_ALL_REDUCE, .reduction = DP_REDUCE_PRODUCT},
    {"all_reduce", "min", .kind = DP_COLLECTIVE_ALL_REDUCE, .reduction = DP_REDUCE_MIN},
    {"all_reduce", "max", .kind = DP_COLLECTIVE_ALL_REDUCE, .reduction = DP_REDUCE_MAX},
    {"all_reduce", "mean", .kind = DP_COLLECTIVE_ALL_REDUCE, .reduction = DP_REDUCE_MEAN},
    {"reduce_scatter", "sum", .kind = DP_COLLECTIVE_REDUCE_SCATTER, .reduction = DP_REDUCE_SUM},
    {"reduce_scatter", "product", .kind = DP_COLLECTIVE_REDUCE_SCATTER,
     .reduction = DP_REDUCE_PRODUCT},
    {"reduce_scatter", "min", .kind = DP_COLLECTIVE_REDUCE_SCATTER, .reduction = DP_REDUCE_MIN},
    {"reduce_scatter", "max", .kind = DP_COLLECTIVE_REDUCE_SCATTER, .reduction = DP_REDUCE_MAX},
    {"reduce_scatter", "mean", .kind = DP_COLLECTIVE_REDUCE_SCATTER, .reduction = DP_REDUCE_MEAN},
    {"all_gather", "blocks", .kind = DP_COLLECTIVE_ALL_GATHER},
    {"broadcast", "roots", .kind = DP_COLLECTIVE_BROADCAST},
    {"all_to_all", "even", .kind = DP_COLLECTIVE_ALL_TO_ALL},
    {"all_to_all", "uneven", .kind = DP_COLLECTIVE_ALL_TO_ALL, .traffic = DP_TRAFFIC_UNEVEN},
    {"all_to_all", "sparse", .kind = DP_COLLECTIVE_ALL_TO_ALL, .traffic = DP_TRAFFIC_SPARSE},
    {"send_receive", "rings", .kind = DP_COLLECTIVE_SEND_RECEIVE, .traffic = DP_TRAFFIC_UNEVEN},
    {"send_receive", "pairs", .kind = DP_COLLECTIVE_SEND_RECEIVE, .traffic = DP_TRAFFIC_PAIRS},
    {"barrier", "late", .kind = DP_KIND_BARRIER},
};

static const dp_collective_variant variants[] = {
    {"empty", .elements = 0},
    {"one", .elements = 1},
    {"odd", .elements = 251},
    {"medium", .bytes = EDGE_BYTES, .elements = 7, .quick = true},
    {"misaligned", .bytes = EDGE_BYTES, .elements = 7, .misaligned = true},
    {"in_place", .bytes = EDGE_BYTES, .elements = 7, .in_place = true},
    {"rounded", .bytes = EDGE_BYTES, .elements = 7, .rounded = true, .quick = true},
    {"edge", .bytes = EDGE_BYTES, .breadth = DP_THREE_WIDTHS},
    {"odd_in_place", .elements = 251, .breadth = DP_THREE_WIDTHS, .in_place = true},
    {"long", .bytes = LONG_BYTES, .elements = 7, .breadth = DP_THREE_WIDTHS, .shared = true},
    {"long_in_place", .bytes = LONG_BYTES, .elements = 7, .breadth = DP_ONCE, .shared = true,
     .in_place = true, .misaligned = true},
    {"held", .bytes = EDGE_BYTES, .elements = 7, .breadth = DP_ONCE, .held = true},
    {"two_streams", .bytes = EDGE_BYTES, .elements = 7, .breadth = DP_ONCE, .held = true,
     .two_streams = true},
    {"subgroup", .bytes = EDGE_BYTES, .elements = 7, .breadth = DP_ONCE, .subgroup = true},
};

bool dp_reduction_takes(dp_reduction reduction, dp_dtype dtype)
{
    if (dtype == DP_BOOL)
        return reduction == DP_REDUCE_MIN || reduction == DP_REDUCE_MAX;
    return dp_dtype_is_float(dtype) ? dp_dtype_bytes(dtype) > 1 : reduction != DP_REDUCE_MEAN;
}

dp_report dp_collective_case_name(const dp_collective_case *test)
{
    dp_report name;
    if (test->form->kind == DP_KIND_BARRIER)
        dp_report_set(&name, "%s/%s", test->form->call, test->form->name);
    else
        dp_report_set(&name, "%s/%s/%s/%s", test->form->call, test->form->name,
                      dp_dtype_name(test->dtype), test->variant->name);
    return name;
}

static bool makes_sense(const dp_collective_case *test)
{
    const dp_collective_form *form = test->form;
    const bool reduces = dp_kind_reduces(form->kind);
    if (form->kind == DP_KIND_BARRIER)
        return test->variant == variants;
    if (reduces && !dp_reduction_takes(form->reduction, test->dtype))
        return false;
    if (test->variant->rounded)
        return reduces && dp_dtype_is_float(test->dtype) &&
               (form->reduction == DP_REDUCE_SUM || form->reduction == DP_REDUCE_PRODUCT);
    return !test->variant->in_place ||
           (form->kind != DP_COLLECTIVE_BROADCAST && form->traffic != DP_TRAFFIC_PAIRS);
}

static bool is_within_breadth(const dp_collective_case *test, bool quick)
{
    const bool once = test->form->kind == DP_KIND_BARRIER || (quick && !test->variant->quick);
    const dp_breadth breadth = once ? DP_ONCE : test->variant->breadth;
    const bool narrow = test->dtype == DP_U8 || test->dtype == DP_BF16;
    return breadth == DP_EVERY_TYPE ||
           (test->form->reduction == DP_REDUCE_SUM &&
            (test->dtype == DP_F32 || (narrow && breadth == DP_THREE_WIDTHS)));
}

static bool matches(const dp_collective_case *test, const char *pattern)
{
    const dp_report name = dp_collective_case_name(test);
    return !pattern || !fnmatch(pattern, strchr(pattern, '/') ? name.text : test->form->call, 0);
}

bool dp_collective_case_next(const char *pattern, bool quick, size_t *cursor,
                             dp_collective_case *out_case)
{
    size_t dtypes = 1;
    while (dp_dtype_table()[dtypes].dtype)
        dtypes++;
    while (*cursor < DP_COUNT_OF(forms) * dtypes * DP_COUNT_OF(variants)) {
        const size_t row = *cursor / DP_COUNT_OF(variants);
        *out_case = (dp_collective_case){.form = &forms[row / dtypes],
                                         .variant = &variants[*cursor % DP_COUNT_OF(variants)],
                                         .dtype = dp_dtype_table()[row % dtypes].dtype};
        ++*cursor;
        if (makes_sense(out_case) && is_within_breadth(out_case, quick) &&
            matches(out_case, pattern))
            return true;
    }
    return false;
}
