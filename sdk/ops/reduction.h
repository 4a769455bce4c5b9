/* What the operators that reduce a set of axes share. */
#ifndef DP_OPS_REDUCTION_H
#define DP_OPS_REDUCTION_H

#include "define.h"

enum { REDUCE_X, REDUCE_AXES, REDUCE_KEEPDIMS, REDUCE_OUT };

#define REDUCTION_ARGS(x_doc, out_doc)                                                             \
    [REDUCE_X] = INPUT("x", x_doc),                                                                \
    [REDUCE_AXES] = ARG(DP_VALUE_INTS, DP_ARG_OPTIONAL, "axes",                                    \
                        "distinct, in any order; left out, all are reduced, and if empty, none"),  \
    [REDUCE_KEEPDIMS] = BOOL_OPTION("keepdims", false, "reduced axes stay, with length 1"),        \
    [REDUCE_OUT] = OUTPUT("out", "x's shape without the reduced axes; " out_doc)

/* The shapes that every reduction is tried on. `fill` suits some hundred terms, and `long_fill`
 * any number of them. */
#define REDUCTION_CASES(fill, long_fill)                                                           \
    CASE("small", "x=[5,67]" fill " axes=-1"), CASE("all_axes", "x=[3,4,16]" fill),                \
        CASE("first_axis", "x=[37,40]" fill " axes=0 keepdims=true"),                              \
        CASE("middle_axis", "x=[3,21,9]" fill " axes=1"),                                          \
        CASE("outer_axes", "x=[4,3,5,8]" fill " axes=3,0 keepdims=true"),                          \
        CASE("alternate_axes", "x=[3,4,5,8]" fill " axes=0,2"),                                    \
        CASE("no_axes", "x=[3,5]" fill " axes="), CASE("scalar", "x=[]" fill),                     \
        CASE("no_rows", "x=[0,8] axes=1"), CASE("aligned_rows", "x=[7,272]" long_fill " axes=1"),  \
        CASE("many_rows", "x=[66000,2]" fill " axes=1 @dtypes(f32)"),                              \
        CASE("long_rows", "x=[2,35008]" long_fill " axes=1 @dtypes(bf16)"),                        \
        CASE("whole", "x=[70001]" long_fill " @dtypes(f32)"),                                      \
        CASE("long_columns", "x=[1801,40]" long_fill " axes=0 @dtypes(f16)"),                      \
        CASE("packed_columns", "x=[37,48]" fill " axes=0"),                                        \
        CASE("long_f64_columns", "x=[1801,16]" long_fill " axes=0 @dtypes(f64)"),                  \
        CASE("wide_columns", "x=[9,8200]" fill " axes=0 @dtypes(f32)")

/* Bit i is set if axis i of x is reduced. The axes must be valid. */
uint32_t dp_reduced_axes(const dp_value *args);

/* The shape rule, for a result of `dtype`. */
dp_status dp_reduction_infer(const dp_value *args, dp_dtype dtype, dp_tensor *outputs);

/* Gives `out` the shape of x once the axes in `reduced` are gone, or are 1 if `keep`. */
void dp_reduced_shape(const dp_tensor *x, uint32_t reduced, bool keep, dp_tensor *out);

/* `what` ends the sentence "an empty axis has no ...". */
bool dp_expect_terms(const dp_tensor *x, uint32_t reduced, const char *what);

/* x with the reduced axes last, so that result i comes from the `length` elements at i·length. */
typedef struct dp_terms {
    dp_tensor x;
    int64_t length;
} dp_terms;

dp_terms dp_view_terms(const dp_tensor *x, uint32_t reduced);

static inline dp_terms dp_reduction_terms(const dp_value *args)
{
    return dp_view_terms(args[REDUCE_X].as.tensor, dp_reduced_axes(args));
}

/* Sums and products of bools and integers are i64. */
static inline dp_dtype dp_total_dtype(dp_dtype dtype)
{
    return dp_dtype_is_float(dtype) ? dtype : DP_I64;
}

/* dp_sum_error, in the precision of a call in `dtype`. */
static inline double dp_total_error(dp_dtype dtype, int64_t terms)
{
    return dp_sum_error(terms) / F32_ROUNDING * dp_rounding(dtype);
}

/* Where row `row` has its first NaN, or else its first largest or, if `sign` is −1, smallest. */
int64_t dp_find_extreme(const dp_terms *terms, int64_t row, int sign);

#endif
