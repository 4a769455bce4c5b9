/* quantize_linear and dequantize_linear. */
#include "quantize.h"
#include "define.h"

#include <inttypes.h>

/* Both operators begin with the same arguments. */
enum { X, SCALE, ZERO_POINT, AXIS, BLOCK_SIZE, DTYPE, SATURATE, QUANTIZE_OUT };
enum { DEQUANTIZE_OUT = DTYPE + 1 };

#define SCALE_ARG                                                                                  \
    INPUT("scale", "f32, f16 or bf16: one element, a vector along `axis`, or x's shape with "      \
                   "⌈length/block_size⌉ along `axis`")
#define AXIS_OPTION                                                                                \
    INT_OPTION("axis", 1, "along which the scale changes; it may count from the end")
#define BLOCK_SIZE_OPTION                                                                          \
    INT_OPTION("block_size", 0,                                                                    \
               "how many neighbours along `axis` share a scale, or 0 without blocks")

static const dp_arg_def quantize_args[] = {
    [X] = INPUT("x", "any shape"),
    [SCALE] = SCALE_ARG,
    [ZERO_POINT] = OPTIONAL_INPUT("zero_point", "scale's shape, in out's dtype"),
    [AXIS] = AXIS_OPTION,
    [BLOCK_SIZE] = BLOCK_SIZE_OPTION,
    [DTYPE] = ARG(DP_VALUE_DTYPE, DP_ARG_OPTIONAL, "dtype",
                  "u8, i8, i16, f8e4m3 or f8e5m2; left out, zero_point's, or else u8"),
    [SATURATE] =
        BOOL_OPTION("saturate", true, "if false, f8e4m3 overflows to NaN and f8e5m2 to infinity"),
    [QUANTIZE_OUT] = OUTPUT("out", "x's shape"),
};

static const dp_arg_def dequantize_args[] = {
    [X] = INPUT("x", "u8, i8, i16, i32, f8e4m3 or f8e5m2, of any shape"),
    [SCALE] = SCALE_ARG,
    [ZERO_POINT] = OPTIONAL_INPUT("zero_point", "scale's shape, in x's dtype"),
    [AXIS] = AXIS_OPTION,
    [BLOCK_SIZE] = BLOCK_SIZE_OPTION,
    [DTYPE] = ARG(DP_VALUE_DTYPE, DP_ARG_OPTIONAL, "dtype", "f32, f16 or bf16; left out, scale's"),
    [DEQUANTIZE_OUT] = OUTPUT("out", "x's shape"),
};

static bool is_quantised(dp_dtype dtype)
{
    return dtype == DP_U8 || dtype == DP_I8 || dtype == DP_I16 || dtype == DP_F8E4M3 ||
           dtype == DP_F8E5M2;
}

static bool expect_float(const char *name, dp_dtype dtype)
{
    return dtype == DP_F32 || dtype == DP_F16 || dtype == DP_BF16 ||
           dp_refuse("%s is %s, but must be f32, f16 or bf16", name, dp_dtype_name(dtype));
}

static bool is_single(const dp_tensor *tensor)
{
    return tensor->rank <= 1 && dp_tensor_count(tensor) == 1;
}

static bool expect_scale_shape(const dp_value *args)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_tensor *scale = args[SCALE].as.tensor;
    const int64_t block = args[BLOCK_SIZE].as.integer;
    if (block < 0)
        return dp_refuse("block_size is negative: %" PRId64, block);
    if (block == 0 && is_single(scale))
        return true;
    if (!dp_expect_axis(args[AXIS].as.integer, x))
        return false;
    const int32_t axis = dp_axis_index(args[AXIS].as.integer, x);
    if (block == 0)
        return dp_expect_shape("scale", scale, SHAPE(x->shape[axis]),
                               "one for each place of `axis`, unless it is a single value");
    dp_tensor blocks = *x;
    blocks.shape[axis] = dp_count_blocks(x->shape[axis], block);
    return dp_expect_shape("scale", scale, blocks.rank, blocks.shape, "one for each block");
}

static bool expect_parameters(const dp_value *args, dp_dtype quantised)
{
    const dp_tensor *scale = args[SCALE].as.tensor;
    const dp_tensor *zero = args[ZERO_POINT].as.tensor;
    return expect_float("scale", scale->dtype) && expect_scale_shape(args) &&
           dp_expect_dtype("zero_point", zero, quantised, quantised) &&
           ((zero && is_single(zero) && is_single(scale)) ||
            dp_expect_shape("zero_point", zero, scale->rank, scale->shape, "as scale has"));
}

static dp_dtype dtype_or(const dp_value *args, dp_dtype absent)
{
    return args[DTYPE].kind == DP_VALUE_NONE ? absent : (dp_dtype)args[DTYPE].as.integer;
}

static dp_status quantize_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *zero = args[ZERO_POINT].as.tensor;
    const dp_dtype dtype = dtype_or(args, zero ? zero->dtype : DP_U8);
    outputs[QUANTIZE_OUT] = dp_shaped_like(args[X].as.tensor, dtype);
    return dp_verdict(
        (is_quantised(dtype) || dp_refuse("dtype or zero_point asks for %s, but the result must be "
                                          "u8, i8, i16, f8e4m3 or f8e5m2",
                                          dp_dtype_name(dtype))) &&
        expect_parameters(args, dtype));
}

static dp_status dequantize_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_dtype dtype = dtype_or(args, args[SCALE].as.tensor->dtype);
    outputs[DEQUANTIZE_OUT] = dp_shaped_like(x, dtype);
    return dp_verdict((is_quantised(x->dtype) || x->dtype == DP_I32 ||
                       dp_refuse("x is %s, but must be u8, i8, i16, i32, f8e4m3 or f8e5m2",
                                 dp_dtype_name(x->dtype))) &&
                      expect_parameters(args, x->dtype) && expect_float("dtype", dtype));
}

/* Which scale element `index` of x has. */
static int64_t scale_index(const dp_value *args, int64_t index)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_tensor *scale = args[SCALE].as.tensor;
    const int64_t block = args[BLOCK_SIZE].as.integer;
    if (is_single(scale))
        return 0;
    const int32_t axis = dp_axis_index(args[AXIS].as.integer, x);
    const int64_t inner = dp_count_axes(x, axis + 1, x->rank);
    const int64_t place = index / inner % x->shape[axis];
    const int64_t outer = index / inner / x->shape[axis];
    return block ? (outer * scale->shape[axis] + place / block) * inner + index % inner : place;
}

/* Where ONNX's overflow is not that of `cast`. */
static float limited(float value, dp_dtype dtype, bool saturate)
{
    if (dtype == DP_F8E5M2 && saturate && fabsf(value) > E5M2_LARGEST)
        return copysignf(E5M2_LARGEST, value);
    return dtype == DP_F8E4M3 && !saturate && fabsf(value) > E4M3_LAST_ROUNDED ? NAN : value;
}

static dp_status quantize_reference(const dp_call *call)
{
    const dp_value *args = call->args;
    const dp_tensor *out = args[QUANTIZE_OUT].as.tensor;
    for (int64_t i = 0; i < dp_tensor_count(out); i++) {
        const int64_t place = scale_index(args, i);
        float value =
            (float)dp_get(args[X].as.tensor, i) / (float)dp_get(args[SCALE].as.tensor, place);
        if (!dp_dtype_is_float(out->dtype))
            value = nearbyintf(value);
        if (args[ZERO_POINT].as.tensor)
            value += (float)dp_get(args[ZERO_POINT].as.tensor, place);
        dp_set(out, i, limited(value, out->dtype, args[SATURATE].as.integer));
    }
    return DP_OK;
}

static dp_status dequantize_reference(const dp_call *call)
{
    const dp_value *args = call->args;
    const dp_tensor *out = args[DEQUANTIZE_OUT].as.tensor;
    for (int64_t i = 0; i < dp_tensor_count(out); i++) {
        const int64_t place = scale_index(args, i);
        const double value =
            dp_get(args[X].as.tensor, i) - dp_get_or(args[ZERO_POINT].as.tensor, place, 0);
        dp_set(out, i, (float)value * (float)dp_get(args[SCALE].as.tensor, place));
    }
    return DP_OK;
}

#define STEPS ":uniform(0.01,0.05)"
#define U8 ":integers(0,255)"
#define I8 ":integers(-128,127)"
#define LIMITS                                                                                     \
    "x=[8]:values(464,480,-1000,57344,61440,-65504,inf,-inf):fixed scale=[]:values(1):fixed "

static const dp_op_case quantize_cases[] = {
    CASE("small", "x=[5,67] scale=[]" STEPS " zero_point=u8[]" U8),
    CASE("dense", "x=[6,512] scale=f32[1]" STEPS " dtype=i8"),
    CASE("known", "x=[8]:values(0,1,3,5,-3,1000,-1000,nan) scale=[]:values(2) "
                  "zero_point=u8[1]:values(127) out:expect(127,127,129,129,125,255,0,0)"),
    CASE("rank_0", "x=[] scale=[]" STEPS),
    CASE("channels", "x=[2,3,4,32] scale=[3]" STEPS " zero_point=i8[3]" I8),
    CASE("rows", "x=[7,48] scale=f16[7]:normal(0,0.1) axis=0 dtype=i8"),
    CASE("columns", "x=[3,2,80] scale=[80]:uniform(1e-4,1e-3) "
                    "zero_point=i16[80]:integers(-32768,32767) axis=-1"),
    CASE("blocks", "x=[5,128] scale=[5,4]" STEPS " zero_point=u8[5,4]" U8 " block_size=32"),
    CASE("partial_blocks",
         "x=[2,11,17] scale=bf16[2,4,17]" STEPS " zero_point=i8[2,4,17]" I8 " block_size=3"),
    CASE("row_blocks",
         "x=[2,18,24] scale=[2,3,24]" STEPS " zero_point=i8[2,3,24]" I8 " block_size=8"),
    CASE("long_blocks",
         "x=[33003] scale=[1032]" STEPS " axis=0 block_size=32 dtype=i8 @dtypes(bf16)"),
    CASE("one_block", "x=[9] scale=[1]" STEPS " axis=0 block_size=1099511627776"),
    CASE("rank_8",
         "x=[2,1,2,1,5,2,1,3] scale=[2,1,2,1,3,2,1,3]" STEPS " axis=4 block_size=2 dtype=i8"),
    CASE("edges", "x=[300]:edges scale=[300]:values(1,0.5,3,0,-7) axis=0 dtype=i16"),
    CASE("e4m3", "x=[4,96]:edges scale=[96]:uniform(0.5,2) dtype=f8e4m3"),
    CASE("e4m3_unsaturated",
         "x=[333]:normal(0,400) scale=[]:values(1) zero_point=f8e4m3[]:values(0) saturate=false"),
    CASE("e4m3_limits", LIMITS "dtype=f8e4m3 saturate=false"),
    CASE("e5m2", "x=[3,67]:edges scale=[3]:uniform(0.5,2) zero_point=f8e5m2[3]:values(0,1) axis=0"),
    CASE("e5m2_limits",
         LIMITS "dtype=f8e5m2 out:expect(448,512,-1024,57344,57344,-57344,57344,-57344)"),
    CASE("e5m2_unsaturated", LIMITS "dtype=f8e5m2 saturate=false"),
    CASE("many_rows", "x=[70000,2] scale=[70000]" STEPS " axis=0 dtype=i8 @dtypes(bf16)"),
    CASE("empty", "x=[3,0] scale=[0]"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "x=[8,32896] scale=[8]" STEPS " axis=0 dtype=i8 @rows(65536) @dtypes(bf16)"),
    BENCHMARK("tensor", "x=[{16384},8192] scale=[]" STEPS " dtype=i8"),
    BENCHMARK("blocks", "x=[{16384},8192] scale=[{16384},256]" STEPS " block_size=32 dtype=i8"),
};

static const dp_op_case dequantize_cases[] = {
    CASE("small", "x=u8[5,67]" U8 " scale=[] zero_point=u8[]" U8),
    CASE("dense", "x=i8[6,512]" I8 " scale=f32[1] dtype=bf16 @dtypes(f32)"),
    CASE("known", "x=u8[4]:values(0,3,128,255) scale=[]:values(2) zero_point=u8[1]:values(128) "
                  "out:expect(-256,-250,0,254)"),
    CASE("rank_0", "x=i8[]" I8 " scale=[] dtype=f32"),
    CASE("channels", "x=i8[2,3,4,32]" I8 " scale=[3] zero_point=i8[3]" I8),
    CASE("rows", "x=i8[7,48]" I8 " scale=[7] axis=0 dtype=f16"),
    CASE("columns", "x=i16[3,2,80]:edges scale=[80] zero_point=i16[80]:edges axis=-1"),
    CASE("blocks", "x=u8[5,128]" U8 " scale=[5,4] zero_point=u8[5,4]" U8 " block_size=32"),
    CASE("partial_blocks",
         "x=i8[2,11,17]" I8 " scale=[2,4,17] zero_point=i8[2,4,17]" I8 " block_size=3"),
    CASE("row_blocks",
         "x=i8[2,18,24]" I8 " scale=[2,3,24] zero_point=i8[2,3,24]" I8 " block_size=8"),
    CASE("one_block", "x=u8[9]" U8 " scale=[1] axis=0 block_size=1099511627776"),
    CASE("rank_8", "x=i8[2,1,2,1,5,2,1,3]" I8 " scale=[2,1,2,1,3,2,1,3] axis=4 block_size=2"),
    CASE("i32", "x=i32[9,35]:edges scale=[9]" STEPS " zero_point=i32[9]:edges axis=0"),
    CASE("e4m3", "x=f8e4m3[4,96]:edges scale=[96]"),
    CASE("e5m2", "x=f8e5m2[3,67]:edges scale=[3] zero_point=f8e5m2[3]:values(0,1) axis=0"),
    CASE("many_rows", "x=i8[70000,2]" I8 " scale=[70000] axis=0 @dtypes(bf16)"),
    CASE("empty", "x=u8[3,0]" U8 " scale=[0]"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "x=i8[8,32896]" I8 " scale=[8] axis=0 @rows(65536) @dtypes(bf16)"),
    BENCHMARK("tensor", "x=i8[{16384},8192]" I8 " scale=[]"),
    BENCHMARK("blocks", "x=i8[{16384},8192]" I8 " scale=[{16384},256] block_size=32"),
};

const dp_op_def dp_def_quantize_linear = {
    OPERATOR(quantize_linear, quantize_args),
    .doc = "ONNX's QuantizeLinear: x/scale + zero_point, where an integer result has the quotient "
           "rounded to nearest even first. It saturates, and NaN becomes the integer 0. "
           "Both steps are in f32, whatever the dtypes, so every device gives the same bits. The "
           "last block may be partial.",
    .dtypes = dp_float_dtypes,
    .infer = quantize_infer,
    .reference = quantize_reference,
    .compose = dp_compose_quantize_linear,
    CASES(quantize_cases),
};

const dp_op_def dp_def_dequantize_linear = {
    OPERATOR(dequantize_linear, dequantize_args),
    .doc = "ONNX's DequantizeLinear: (x − zero_point)·scale. The difference is rounded to f32, and "
           "so is the product, before it takes the result's dtype. The last block may be partial.",
    .dtype_arg = SCALE,
    .dtypes = dp_float_dtypes,
    .infer = dequantize_infer,
    .reference = dequantize_reference,
    .compose = dp_compose_dequantize_linear,
    CASES(dequantize_cases),
};
