/* Sums of slices by index: index_add and embedding_bwd. */
#include "scatter.h"

#include <inttypes.h>

enum { X, INDICES, SOURCE, AXIS, ALPHA, OUT };

static const dp_arg_def add_args[] = {
    [X] = INPUT("x", "of rank 1 or more"),
    [INDICES] = INPUT("indices", "i32 or i64, of any shape"),
    [SOURCE] = INPUT("source", "x's shape, with that of `indices` in place of `axis`"),
    [AXIS] = INT_OPTION("axis", 0, "the axis of x that they index"),
    [ALPHA] = SCALAR_OPTION("alpha", 1, "multiplies `source`"),
    [OUT] = OUTPUT("out", "as x", .may_alias = BIT(X)),
};

static bool describe_add(const dp_value *args, dp_scatter *out_scatter)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_tensor *source = args[SOURCE].as.tensor;
    const dp_tensor *places = &out_scatter->lookup.places;
    *out_scatter = (dp_scatter){.start = x,
                                .out = dp_value_tensor(&args[OUT]),
                                .values = *source,
                                .accumulate = true,
                                .alpha = args[ALPHA]};
    return dp_lookup_slices(x, args[INDICES].as.tensor, args[AXIS].as.integer,
                            &out_scatter->lookup) &&
           dp_expect_shape("source", source, places->rank, places->shape,
                           "a slice of x for each index") &&
           dp_expect_same_dtype("source", source, "x", x);
}

static dp_status add_infer(const dp_value *args, dp_tensor *outputs)
{
    dp_scatter scatter;
    outputs[OUT] = *args[X].as.tensor;
    return dp_verdict(describe_add(args, &scatter));
}

static dp_status add_reference(const dp_call *call)
{
    dp_scatter scatter;
    return describe_add(call->args, &scatter) ? dp_scatter_run(call, &scatter)
                                              : DP_ERROR_INVALID_ARGUMENT;
}

static dp_status add_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    dp_scatter scatter;
    return describe_add(args, &scatter) ? dp_scatter_bound(&scatter, dtype, &bounds[OUT])
                                        : DP_ERROR_INVALID_ARGUMENT;
}

static const dp_op_case add_cases[] = {
    CASE("small", "x=[11,67] indices=i32[9]:integers(-11,10) source=[9,67]"),
    CASE("packs", "x=[7,48] indices=i64[2,4]:integers(-7,6) source=[2,4,48] alpha=3"),
    CASE("middle_axis", "x=[3,5,16] indices=i64[6]:integers(-5,4) source=[3,6,16] axis=1"),
    CASE("last_axis", "x=[5,33] indices=i32[41]:integers(-33,32) source=[5,41] axis=-1 alpha=2"),
    CASE("scalar", "x=[5] indices=i64[]:values(-2) source=[]"),
    CASE("fraction", "x=[4,8] indices=i32[6]:integers(0,3) source=[6,8] alpha=-0.3 "
                     "@dtypes(floats)"),
    CASE("wraps", "x=[4,9]:edges indices=i32[12]:integers(0,3) source=[12,9]:edges alpha=7 "
                  "@dtypes(integers)"),
    CASE("no_indices", "x=[4,8] indices=i32[0] source=[0,8]"),
    CASE("row_69999", "x=[70000,1]:values(0) indices=i64[1]:values(69999) source=[1,1]:values(5) "
                      "out:expect(0,5):from(69998) @dtypes(f32)"),
    FLAGGED_CASE(DP_CASE_EXACT, "rounded_once",
                 "x=[1,8]:values(2048) indices=i32[128]:values(0) source=[128,8]:values(0.5) "
                 "out:expect(2112) @dtypes(floats)"),
    CASE("long_rows", "x=[3,9000] indices=i64[4]:values(2,0,-1,2) source=[4,9000] @dtypes(bf16)"),
    CASE("many_rows", "x=[301,2]:fixed indices=i32[20000]:integers(-301,300) "
                      "source=[20000,2]:fixed @dtypes(f16)"),
    CASE("index_too_large", "x=[4,16] indices=i32[3]:values(0,4,1) source=[3,16] @fault(index)"),
    CASE("index_too_small",
         "x=[2,4] indices=i64[3]:values(0,1,-5) source=[2,3] axis=1 @fault(index)"),
    CASE("index_past_2_32",
         "x=[4,16] indices=i64[1]:values(4294967297) source=[1,16] @fault(index)"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "x=[8,544,64] indices=i32[3]:values(543,0,-1) source=[8,3,64] axis=1 "
                 "@rows(65536) @dtypes(i8)"),
    BENCHMARK("rows", "x=[{8192},4096] indices=i64[{8192}]:integers(0,{8191}) "
                      "source=[{8192},4096]"),
};

const dp_op_def dp_def_index_add = {
    OPERATOR(index_add, add_args),
    .doc = "x, with alpha times each slice of `source` added at its index along `axis`. Other "
           "elements keep their bits, and if `out` is x they are not touched. " INDEX_RULE_DOC
           " " SCATTER_SUM_DOC,
    .flags = DP_OP_UNORDERED,
    .dtypes = dp_number_dtypes,
    .infer = add_infer,
    .reference = add_reference,
    .compose = dp_compose_index_add,
    .tolerance = add_tolerance,
    CASES(add_cases),
};

enum { DOUT, IDS, NUM_EMBEDDINGS, PADDING_INDEX, DWEIGHT };

static const dp_arg_def bwd_args[] = {
    [DOUT] = INPUT("dout", "x's shape, then D"),
    [IDS] = INPUT("x", "i32 or i64"),
    [NUM_EMBEDDINGS] = ARG(DP_VALUE_INT, 0, "num_embeddings", "V"),
    [PADDING_INDEX] = ARG(DP_VALUE_INT, DP_ARG_OPTIONAL, "padding_index",
                          "a row from 0 to V − 1 whose gradient is 0"),
    [DWEIGHT] = OUTPUT("dweight", "[V, D]"),
};

static dp_status bwd_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *dout = args[DOUT].as.tensor;
    const dp_tensor *x = args[IDS].as.tensor;
    const int64_t rows = args[NUM_EMBEDDINGS].as.integer;
    const int64_t padding = args[PADDING_INDEX].as.integer;
    if (!dp_expect_rank("dout", dout, 1, DP_MAX_RANK) || !dp_expect_dtype("x", x, DP_I32, DP_I64) ||
        !dp_expect_shape("x", x, dout->rank - 1, dout->shape, "an index for each row of dout"))
        return DP_ERROR_INVALID_ARGUMENT;
    if (rows < 0)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                       "num_embeddings is %" PRId64 ", but must not be negative", rows);
    if (args[PADDING_INDEX].kind != DP_VALUE_NONE && (padding < 0 || padding >= rows))
        return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                       "padding_index is %" PRId64 ", which is none of the %" PRId64 " rows",
                       padding, rows);
    outputs[DWEIGHT] =
        (dp_tensor){.dtype = dout->dtype, .rank = 2, .shape = {rows, dp_last_length(dout)}};
    return DP_OK;
}

static bool describe_bwd(const dp_value *args, dp_scatter *out_scatter)
{
    const dp_value *padding = &args[PADDING_INDEX];
    *out_scatter = (dp_scatter){.out = args[DWEIGHT].as.tensor,
                                .values = *args[DOUT].as.tensor,
                                .accumulate = true,
                                .alpha = dp_float(1),
                                .skipped = padding->kind == DP_VALUE_NONE ? NULL : padding};
    const bool valid =
        dp_lookup_slices(out_scatter->out, args[IDS].as.tensor, 0, &out_scatter->lookup);
    out_scatter->lookup.from_end = false;
    return valid;
}

static dp_status bwd_reference(const dp_call *call)
{
    dp_scatter scatter;
    return describe_bwd(call->args, &scatter) ? dp_scatter_run(call, &scatter)
                                              : DP_ERROR_INVALID_ARGUMENT;
}

static dp_status bwd_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    dp_scatter scatter;
    return describe_bwd(args, &scatter) ? dp_scatter_bound(&scatter, dtype, &bounds[DWEIGHT])
                                        : DP_ERROR_INVALID_ARGUMENT;
}

static const dp_op_case bwd_cases[] = {
    CASE("small", "dout=[9,67] x=i32[9]:integers(0,10) num_embeddings=11"),
    CASE("rank_2", "dout=[3,5,64] x=i64[3,5]:integers(0,8) num_embeddings=9"),
    CASE("scalar", "dout=[40] x=i64[]:values(3) num_embeddings=4"),
    CASE("padding", "dout=[4,8]:values(1) x=i32[4]:values(1,0,1,1) num_embeddings=2 "
                    "padding_index=1 dweight:expect(1,0,0,0,0,0,0,0,0):from(7)"),
    CASE("no_tokens", "dout=[0,8] x=i32[0] num_embeddings=4 dweight:expect(0)"),
    FLAGGED_CASE(DP_CASE_EXACT, "rounded_once",
                 "dout=[512,8]:values(1) x=i32[512]:values(0) num_embeddings=1 "
                 "dweight:expect(512) @dtypes(bf16)"),
    CASE("wide", "dout=[24,2056] x=i64[24]:integers(0,15) num_embeddings=16 @dtypes(bf16)"),
    CASE("index_too_large", "dout=[3,16] x=i32[3]:values(0,4,1) num_embeddings=4 @fault(index)"),
    CASE("index_negative", "dout=[3,16] x=i64[3]:values(0,1,-1) num_embeddings=4 @fault(index)"),
    BENCHMARK("training",
              "dout=[{8192},4096] x=i64[{8192}]:integers(0,{32767}) num_embeddings={32768}"),
};

const dp_op_def dp_def_embedding_bwd = {
    OPERATOR(embedding_bwd, bwd_args),
    .doc = "The gradient of `embedding`: each row is the sum of the rows of `dout` that have its "
           "index. An index outside 0 to V − 1 is an index fault. " SCATTER_SUM_DOC,
    .flags = DP_OP_UNORDERED,
    .dtypes = dp_float_dtypes,
    .infer = bwd_infer,
    .reference = bwd_reference,
    .compose = dp_compose_embedding_bwd,
    .tolerance = bwd_tolerance,
    CASES(bwd_cases),
};
