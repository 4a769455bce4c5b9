/* sort and topk. */
#include "reduction.h"

#include <inttypes.h>
#include <stdlib.h>

enum { SORT_X, SORT_AXIS, DESCENDING, SORT_OUT, SORT_INDICES };
enum { TOPK_X, K, TOPK_AXIS, LARGEST, TOPK_OUT, TOPK_INDICES };

#define INDICES_DOC "i64, out's shape: where along `axis` each element was"

static const dp_arg_def sort_args[] = {
    [SORT_X] = INPUT("x", "rank 1 or more"),
    [SORT_AXIS] = INT_OPTION("axis", -1, "the axis to sort along"),
    [DESCENDING] = BOOL_OPTION("descending", false, "the largest comes first"),
    [SORT_OUT] = OUTPUT("out", "as x"),
    [SORT_INDICES] = OPTIONAL_OUTPUT("indices", INDICES_DOC),
};

static const dp_arg_def topk_args[] = {
    [TOPK_X] = INPUT("x", "rank 1 or more"),
    [K] = ARG(DP_VALUE_INT, 0, "k", "from 0 to the length of `axis`"),
    [TOPK_AXIS] = INT_OPTION("axis", -1, "the axis to choose along"),
    [LARGEST] = BOOL_OPTION("largest", true, "false takes the smallest"),
    [TOPK_OUT] = OUTPUT("out", "as x, with k elements along `axis`"),
    [TOPK_INDICES] = OPTIONAL_OUTPUT("indices", INDICES_DOC),
};

static dp_status sort_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[SORT_X].as.tensor;
    outputs[SORT_OUT] = dp_shaped_like(x, x->dtype);
    outputs[SORT_INDICES] = dp_shaped_like(x, DP_I64);
    return dp_verdict(dp_expect_axis(args[SORT_AXIS].as.integer, x));
}

static dp_status topk_infer(const dp_value *args, dp_tensor *outputs)
{
    dp_tensor kept = *args[TOPK_X].as.tensor;
    const int64_t k = args[K].as.integer;
    if (!dp_expect_axis(args[TOPK_AXIS].as.integer, &kept))
        return DP_ERROR_INVALID_ARGUMENT;
    int64_t *length = &kept.shape[dp_axis_index(args[TOPK_AXIS].as.integer, &kept)];
    if (k < 0 || k > *length)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                       "k is %" PRId64 ", but must be from 0 to the axis's length, %" PRId64, k,
                       *length);
    *length = k;
    outputs[TOPK_OUT] = dp_shaped_like(&kept, kept.dtype);
    outputs[TOPK_INDICES] = dp_shaped_like(&kept, DP_I64);
    return DP_OK;
}

/* An element, as a real or as an integer; the other is 0. */
typedef struct entry {
    double real;
    int64_t integer;
    int64_t index;
    int sign; /* −1 to sort downwards */
} entry;

static int compare_entries(const void *left, const void *right)
{
    const entry *a = left;
    const entry *b = right;
    const bool above =
        a->real > b->real || a->integer > b->integer || (isnan(a->real) && !isnan(b->real));
    const bool below =
        a->real < b->real || a->integer < b->integer || (!isnan(a->real) && isnan(b->real));
    return above || below ? a->sign * (above - below)
                          : (a->index > b->index) - (a->index < b->index);
}

static void sort_row(const dp_tensor *row, int sign, entry *entries)
{
    const bool real = dp_dtype_is_float(row->dtype);
    for (int64_t i = 0; i < row->shape[0]; i++)
        entries[i] = (entry){real ? dp_get(row, i) : 0, real ? 0 : dp_get_int(row, i), i, sign};
    qsort(entries, (size_t)row->shape[0], sizeof *entries, compare_entries);
}

/* Both operators have x first, and end with the axis, the direction and the two outputs. */
static dp_status write_sorted(const dp_call *call, uint32_t axis_arg)
{
    const dp_tensor *given = dp_call_tensor(call, 0);
    const dp_tensor *wanted = dp_call_tensor(call, axis_arg + 3);
    const int32_t axis = dp_axis_index(call->args[axis_arg].as.integer, given);
    const dp_tensor x = dp_view_axis_last(given, axis);
    const dp_tensor out = dp_view_axis_last(dp_call_tensor(call, axis_arg + 2), axis);
    const dp_tensor indices = wanted ? dp_view_axis_last(wanted, axis) : out;
    const int64_t kept = dp_last_length(&out);
    entry *entries = calloc((size_t)dp_last_length(&x) + 1, sizeof *entries);
    if (!entries)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory to sort %" PRId64 " elements",
                       dp_last_length(&x));
    for (int64_t first = 0; first < dp_tensor_count(&out); first += kept) {
        const dp_tensor row = dp_view_row(&x, first / kept);
        sort_row(&row, call->args[axis_arg + 1].as.integer ? -1 : 1, entries);
        for (int64_t i = 0; i < kept; i++) {
            dp_move(&out, first + i, &row, entries[i].index, 1);
            if (wanted)
                dp_set_int(&indices, first + i, entries[i].index);
        }
    }
    free(entries);
    return DP_OK;
}

static dp_status sort_reference(const dp_call *call)
{
    return write_sorted(call, SORT_AXIS);
}

static dp_status topk_reference(const dp_call *call)
{
    return write_sorted(call, TOPK_AXIS);
}

static const dp_op_case sort_cases[] = {
    CASE("small", "x=[5,67]:normal(50,20) indices"),
    CASE("values_only", "x=[3,300]:normal(50,20) descending=true"),
    CASE("first_axis", "x=[13,9]:normal(50,20) axis=0 indices"),
    CASE("middle_axis", "x=[3,32,4]:integers(-3,3) axis=1 descending=true indices"),
    CASE("edges", "x=[2,500]:edges indices"),
    CASE("edges_descending", "x=[2,100]:edges descending=true indices"),
    CASE("nan_and_zeros", "x=[6]:values(nan,0,inf,-0.0,nan,0) indices:expect(1,3,5,2,0,4) "
                          "@dtypes(floats)"),
    CASE("length_1", "x=[7,1] indices:expect(0)"),
    CASE("no_rows", "x=[0,8] indices"),
    CASE("no_columns", "x=[3,0] indices"),
    CASE("many_rows", "x=[9000,3]:fixed indices @dtypes(f32)"),
    CASE("long_rows", "x=[2,5001]:edges descending=true indices @dtypes(bf16,f64,u8)"),
    CASE("long_values", "x=[2,4500]:edges:fixed descending=true @dtypes(i64)"),
    CASE("vector", "x=[40001]:fixed indices @dtypes(f32)"),
    BENCHMARK("rows", "x=[{16384},1024] indices"),
    BENCHMARK("vector", "x=[{16777216}] indices"),
};

const dp_op_def dp_def_sort = {
    OPERATOR(sort, sort_args),
    .doc = "The elements along `axis` in order. Equal ones keep their order in either direction. "
           "−0 equals 0, and NaNs are equal and larger than all numbers.",
    .flags = DP_OP_PRIMITIVE | DP_OP_KEEPS_BITS,
    .dtypes = dp_plain_dtypes,
    .infer = sort_infer,
    .reference = sort_reference,
    CASES(sort_cases),
};

static const dp_op_case topk_cases[] = {
    CASE("small", "x=[5,67]:normal(50,20) k=4 indices"),
    CASE("values_only", "x=[3,300]:normal(50,20) k=70 largest=false"),
    CASE("first_axis", "x=[13,9]:normal(50,20) k=13 axis=0 indices"),
    CASE("ties", "x=[2,600]:integers(-3,3) k=100 indices"),
    CASE("edges", "x=[2,500]:edges k=33 indices"),
    CASE("edges_smallest", "x=[2,500]:edges k=8 largest=false indices"),
    CASE("nan_and_zeros", "x=[6]:values(nan,-0.0,inf,0,nan,0) k=5 indices:expect(0,4,2,1,3) "
                          "@dtypes(floats)"),
    CASE("none", "x=[3,8] k=0 indices"),
    CASE("no_rows", "x=[0,8] k=2 indices"),
    CASE("experts", "x=[150,64] k=8 indices @dtypes(f32)"),
    CASE("vocabulary", "x=[2,20008]:fixed k=50 indices @dtypes(bf16,f32)"),
    CASE("rising", "x=[9000]:ramp(0,1):fixed k=40 indices @dtypes(i64)"),
    CASE("all_equal", "x=[9000]:values(1) k=40 indices @dtypes(f16)"),
    CASE("most", "x=[9000]:edges k=5000 indices @dtypes(f32)"),
    BENCHMARK("vocabulary_8b", "x=[{256},128256] k=50 indices"),
    BENCHMARK("experts", "x=[{131072},256] k=8 indices"),
};

const dp_op_def dp_def_topk = {
    OPERATOR(topk, topk_args),
    .doc = "The first k elements that `sort` gives, descending if `largest`.",
    .flags = DP_OP_KEEPS_BITS,
    .dtypes = dp_plain_dtypes,
    .infer = topk_infer,
    .reference = topk_reference,
    .compose = dp_compose_topk,
    CASES(topk_cases),
};
