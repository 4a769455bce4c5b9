/* copy and cast. */
#include "define.h"

enum { COPY_X, COPY_OUT };

static const dp_arg_def copy_args[] = {
    [COPY_X] = INPUT("x", "any shape"),
    [COPY_OUT] = OUTPUT("out", "as x", .may_alias = BIT(COPY_X)),
};

static dp_status copy_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[COPY_X].as.tensor;
    outputs[COPY_OUT] = dp_shaped_like(x, x->dtype);
    return DP_OK;
}

static dp_status copy_reference(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, COPY_X);
    dp_move(dp_call_tensor(call, COPY_OUT), 0, x, 0, dp_tensor_count(x));
    return DP_OK;
}

static const dp_op_case copy_cases[] = {
    CASE("small", "x=[5,67]:edges"),
    CASE("scalar", "x=[]:edges"),
    CASE("empty", "x=[3,0,2]"),
    CASE("tiles", "x=[2,130,96]:edges"),
    CASE("rank_8", "x=[2,3,1,2,3,2,2,3]:edges"),
    CASE("permuted", "x=[3,33,4,16]:edges:strides(2112,16,528,1)"),
    CASE("transposed", "x=[272,144]:edges:strides(1,272) @dtypes(u8,bf16,f32,i64)"),
    CASE("transposed_odd", "x=[2,133,71]:edges:strides(9443,1,133) @dtypes(u8,bf16,f32,i64)"),
    CASE("to_channels_last", "x=[2,9,48,3]:edges:strides(1296,48,1,432) @dtypes(u8,f16,f32)"),
    CASE("from_channels_last", "x=[2,3,9,48]:edges:strides(1296,1,144,3) @dtypes(u8,f16,f32)"),
    CASE("reversed_axes", "x=[20,3,2,24]:edges:strides(1,20,60,120) @dtypes(i8,i16,i32,f64)"),
    CASE("ragged", "x=[33001]:edges @dtypes(bf16)"),
    CASE("repeated_column", "x=[9,40]:edges:strides(1,0)"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31", "x=[8,34816]:edges @rows(65536) @dtypes(u8)"),
    FLAGGED_CASE(DP_CASE_LARGE, "streamed", "x=[2048,2112]:edges:strides(1,2048) @dtypes(f32)"),
    BENCHMARK("bandwidth", "x=[{8192},8192]:uniform(1,100)"),
    BENCHMARK("transpose",
              "x=[8192,{8192}]:uniform(1,100):strides(1,8192) @dtypes(u8,bf16,f32,f64)"),
    BENCHMARK("transpose_odd", "x=[8191,{8193}]:uniform(1,100):strides(1,8191) @dtypes(bf16,f32)"),
    BENCHMARK("heads", "x=[{8},32,2048,128]:strides(8388608,128,4096,1) @dtypes(bf16)"),
    BENCHMARK("channels_last", "x=[{256},56,56,64]:strides(200704,56,1,3136) @dtypes(bf16,f32)"),
};

const dp_op_def dp_def_copy = {
    OPERATOR(copy, copy_args),
    .doc = "The same elements, bit for bit, at the strides of `out`.",
    .flags = DP_OP_PRIMITIVE | DP_OP_KEEPS_BITS,
    .dtypes = dp_all_dtypes,
    .infer = copy_infer,
    .reference = copy_reference,
    CASES(copy_cases),
};

enum { CAST_X, CAST_DTYPE, CAST_OUT };

static const dp_arg_def cast_args[] = {
    [CAST_X] = INPUT("x", "any shape"),
    [CAST_DTYPE] = ARG(DP_VALUE_DTYPE, 0, "dtype", "any dtype"),
    [CAST_OUT] = OUTPUT("out", "x's shape, in `dtype`", .may_alias = BIT(CAST_X)),
};

static dp_status cast_infer(const dp_value *args, dp_tensor *outputs)
{
    outputs[CAST_OUT] =
        dp_shaped_like(args[CAST_X].as.tensor, (dp_dtype)args[CAST_DTYPE].as.integer);
    return DP_OK;
}

/* A double that rounds to any narrower float as the integer itself would: the bits that do not fit
 * are folded into the last one that does, so that they still break a tie. */
static double round_to_odd(int64_t value)
{
    const uint64_t excess = (1U << 11) - 1;
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    if (magnitude >> 53 && magnitude & excess)
        magnitude = (magnitude & ~excess) | (excess + 1);
    return value < 0 ? -(double)magnitude : (double)magnitude;
}

static dp_status cast_reference(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, CAST_X);
    const dp_tensor *out = dp_call_tensor(call, CAST_OUT);
    const int64_t count = dp_tensor_count(x);
    for (int64_t i = 0; i < count; i++) {
        if (dp_dtype_is_float(x->dtype) || out->dtype == DP_F64)
            dp_set(out, i, dp_get(x, i));
        else if (dp_dtype_is_float(out->dtype))
            dp_set(out, i, round_to_odd(dp_get_int(x, i)));
        else
            dp_set_int(out, i, dp_get_int(x, i));
    }
    return DP_OK;
}

static const dp_op_case cast_cases[] = {
    CASE("small", "x=[5,67]:normal(0,40) dtype=f32"),
    CASE("to_bool", "x=[4,1040]:edges dtype=bool"),
    CASE("to_u8", "x=[4,1040]:edges dtype=u8"),
    CASE("to_i8", "x=[4,1040]:edges dtype=i8"),
    CASE("to_i16", "x=[4,1040]:edges dtype=i16"),
    CASE("to_i32", "x=[4,1040]:edges dtype=i32"),
    CASE("to_i64", "x=[4,1040]:edges dtype=i64"),
    CASE("to_f16", "x=[4,1040]:edges dtype=f16"),
    CASE("to_bf16", "x=[4,1040]:edges dtype=bf16"),
    CASE("to_f32", "x=[4,1040]:edges dtype=f32"),
    CASE("to_f64", "x=[4,1040]:edges dtype=f64"),
    CASE("to_f8e4m3", "x=[4,1040]:edges dtype=f8e4m3"),
    CASE("to_f8e5m2", "x=[4,1040]:edges dtype=f8e5m2"),
    CASE("scalar", "x=[] dtype=f16"),
    CASE("empty", "x=[0,4] dtype=bf16"),
    CASE("long_to_bf16", "x=[3,32768] dtype=bf16 @dtypes(f32,f16)"),
    CASE("long_to_f32", "x=[3,32768] dtype=f32 @dtypes(f16,bf16)"),
    CASE("ragged", "x=[33001]:edges dtype=i8 @dtypes(bf16,i32)"),
    CASE("e4m3_saturates", "x=[4]:values(464,465,1000,-1000) dtype=f8e4m3 "
                           "out:expect(448,448,448,-448) @dtypes(f32,f16,bf16,f64,i32)"),
    CASE("bf16_ties_to_even", "x=[2]:values(1.01171875,1.00390625) dtype=bf16 "
                              "out:expect(1.015625,1) @dtypes(f32,f16,f64)"),
    CASE("integers_saturate", "x=[6]:values(nan,inf,-inf,300,-2.75,2.75) dtype=i8 "
                              "out:expect(0,127,-128,127,-2,2) @dtypes(f32,f16,bf16,f64)"),
    CASE("rounds_once",
         "x=[1]:values(16842753) dtype=bf16 out:expect(16908288) @dtypes(i32,i64,f64)"),
    BENCHMARK("narrow", "x=[{8192},8192] dtype=bf16 @dtypes(f32,f64)"),
    BENCHMARK("to_e4m3", "x=[{8192},8192] dtype=f8e4m3 @dtypes(f32,bf16)"),
    BENCHMARK("to_i32", "x=[{8192},8192]:uniform(1,100) dtype=i32 @dtypes(bool,i64,f32)"),
    BENCHMARK("to_f16", "x=[{8192},8192]:uniform(1,100) dtype=f16 @dtypes(u8,bf16,f8e4m3)"),
    BENCHMARK("widen", "x=[{8192},8192]:uniform(1,100) dtype=f32 "
                       "@dtypes(bool,u8,i8,i16,i32,i64,f16,bf16,f8e4m3,f8e5m2)"),
};

const dp_op_def dp_def_cast = {
    OPERATOR(cast, cast_args),
    .doc = "The same values in another dtype. To a float they are rounded once, to nearest even; "
           "f8e4m3 saturates at ±448 and the others overflow to infinity. To an integer they are "
           "cut towards zero and saturate, and NaN becomes 0. To bool, all but zero is true.",
    .flags = DP_OP_PRIMITIVE,
    .dtypes = dp_all_dtypes,
    .infer = cast_infer,
    .reference = cast_reference,
    CASES(cast_cases),
};
