/* The permanent numbers of the operators, of their arguments and of their choices.
 *
 * Made from sdk/ops by `make -C sdk/ops generate`: change the definitions there. */
/* clang-format off */
#ifndef DEVPLUG_OP_IDS_H
#define DEVPLUG_OP_IDS_H

enum {
    DP_OP_COPY = 1,
    DP_OP_CAST = 2,
    DP_OP_FULL = 3,
    DP_OP_ARANGE = 4,
    DP_OP_EYE = 5,
    DP_OP_CONCAT = 6,
    DP_OP_TRIL = 7,
    DP_OP_TRIU = 8,
    DP_OP_REPEAT_INTERLEAVE = 9,
    DP_OP_UNIFORM = 10,
    DP_OP_NORMAL = 11,
    DP_OP_MULTINOMIAL = 12,
    DP_OP_NEG = 13,
    DP_OP_ABS = 14,
    DP_OP_SIGN = 15,
    DP_OP_SQRT = 16,
    DP_OP_RSQRT = 17,
    DP_OP_RECIPROCAL = 18,
    DP_OP_EXP = 19,
    DP_OP_EXPM1 = 20,
    DP_OP_LOG = 21,
    DP_OP_LOG1P = 22,
    DP_OP_SIN = 23,
    DP_OP_COS = 24,
    DP_OP_TAN = 25,
    DP_OP_ASIN = 26,
    DP_OP_ACOS = 27,
    DP_OP_ATAN = 28,
    DP_OP_TANH = 29,
    DP_OP_ERF = 30,
    DP_OP_FLOOR = 31,
    DP_OP_CEIL = 32,
    DP_OP_ROUND = 33,
    DP_OP_TRUNC = 34,
    DP_OP_ISNAN = 35,
    DP_OP_ISINF = 36,
    DP_OP_ISFINITE = 37,
    DP_OP_LOGICAL_NOT = 38,
    DP_OP_RELU = 39,
    DP_OP_SIGMOID = 40,
    DP_OP_SILU = 41,
    DP_OP_GELU = 42,
    DP_OP_ADD = 43,
    DP_OP_SUBTRACT = 44,
    DP_OP_MULTIPLY = 45,
    DP_OP_DIVIDE = 46,
    DP_OP_FLOOR_DIVIDE = 47,
    DP_OP_REMAINDER = 48,
    DP_OP_POW = 49,
    DP_OP_MAXIMUM = 50,
    DP_OP_MINIMUM = 51,
    DP_OP_EQUAL = 52,
    DP_OP_NOT_EQUAL = 53,
    DP_OP_LESS = 54,
    DP_OP_LESS_EQUAL = 55,
    DP_OP_GREATER = 56,
    DP_OP_GREATER_EQUAL = 57,
    DP_OP_LOGICAL_AND = 58,
    DP_OP_LOGICAL_OR = 59,
    DP_OP_LOGICAL_XOR = 60,
    DP_OP_BITWISE_AND = 61,
    DP_OP_BITWISE_OR = 62,
    DP_OP_BITWISE_XOR = 63,
    DP_OP_WHERE = 64,
    DP_OP_CLIP = 65,
    DP_OP_SUM = 66,
    DP_OP_MEAN = 67,
    DP_OP_PROD = 68,
    DP_OP_MAX = 69,
    DP_OP_MIN = 70,
    DP_OP_ARGMAX = 71,
    DP_OP_ARGMIN = 72,
    DP_OP_ANY = 73,
    DP_OP_ALL = 74,
    DP_OP_LOGSUMEXP = 75,
    DP_OP_CUMSUM = 76,
    DP_OP_SORT = 77,
    DP_OP_TOPK = 78,
    DP_OP_EMBEDDING = 79,
    DP_OP_INDEX_SELECT = 80,
    DP_OP_INDEX_ADD = 81,
    DP_OP_INDEX_PUT = 82,
    DP_OP_TAKE_ALONG_AXIS = 83,
    DP_OP_PUT_ALONG_AXIS = 84,
    DP_OP_MASKED_SELECT = 85,
    DP_OP_NONZERO = 86,
    DP_OP_CROSS_ENTROPY = 87,
    DP_OP_CROSS_ENTROPY_BWD = 88,
    DP_OP_DROPOUT = 89,
    DP_OP_ADAMW = 90,
    DP_OP_EMBEDDING_BWD = 91,
    DP_OP_RELU_BWD = 92,
    DP_OP_SIGMOID_BWD = 93,
    DP_OP_TANH_BWD = 94,
    DP_OP_SILU_BWD = 95,
    DP_OP_GELU_BWD = 96,
    DP_OP_SWIGLU = 97,
    DP_OP_FUSED_SWIGLU_BWD = 98,
    DP_OP_FUSED_SWIGLU_SCALE = 99,
    DP_OP_FUSED_SWIGLU_SCALE_BWD = 100,
    DP_OP_LAYER_NORM = 101,
    DP_OP_LAYER_NORM_BWD = 102,
    DP_OP_RMS_NORM = 103,
    DP_OP_RMS_NORM_BWD = 104,
    DP_OP_ADD_RMS_NORM = 105,
    DP_OP_SOFTMAX = 106,
    DP_OP_SOFTMAX_BWD = 107,
    DP_OP_LOG_SOFTMAX = 108,
    DP_OP_LOG_SOFTMAX_BWD = 109,
    DP_OP_ROPE = 110,
    DP_OP_ROPE_BWD = 111,
    DP_OP_MATMUL = 112,
    DP_OP_ATTENTION = 113,
    DP_OP_ATTENTION_BWD = 114,
    DP_OP_ATTENTION_VARLEN = 115,
    DP_OP_ATTENTION_VARLEN_BWD = 116,
    DP_OP_KV_CACHE_WRITE = 117,
    DP_OP_PAGED_ATTENTION = 118,
    DP_OP_SPECULATE_PRE_PROCESS = 119,
    DP_OP_FP8_QUANT = 120,
    DP_OP_FP8_DEQUANT = 121,
    DP_OP_FP8_GEMM = 122,
    DP_OP_FP8_GEMM_GROUPED = 123,
    DP_OP_FP8_GEMM_MASKED = 124,
    DP_OP_MATMUL_GROUPED = 125,
    DP_OP_MATMUL_GROUPED_WGRAD = 126,
    DP_OP_MOE_ROUTE = 127,
    DP_OP_MOE_ROUTE_BWD = 128,
    DP_OP_MOE_PERMUTE = 129,
    DP_OP_MOE_PERMUTE_BWD = 130,
    DP_OP_MOE_UNPERMUTE = 131,
    DP_OP_MOE_UNPERMUTE_BWD = 132,
    DP_OP_FUSED_SWIGLU_SCALE_FP8_QUANT = 133,
    DP_OP_FUSED_MOE = 134,
    DP_OP_SPECULATE_VERIFY = 135,
    DP_OP_TOP_P_SAMPLING = 136,
    DP_OP_WEIGHT_QUANT = 137,
    DP_OP_WEIGHT_ONLY_LINEAR = 138,
    DP_OP_QUANTIZE_LINEAR = 139,
    DP_OP_DEQUANTIZE_LINEAR = 140,
    DP_OP_CONV2D = 141,
    DP_OP_FUSED_CONV2D_ADD_ACT = 142,
    DP_OP_CONV2D_BWD = 143,
    DP_OP_CONV_TRANSPOSE = 144,
    DP_OP_ELEMENTWISE_CHAIN = 145,
    DP_OP_MAX_POOL2D = 146,
    DP_OP_MAX_POOL2D_BWD = 147,
    DP_OP_AVG_POOL2D = 148,
    DP_OP_AVG_POOL2D_BWD = 149,
    DP_OP_ADAPTIVE_AVG_POOL2D = 150,
    DP_OP_ADAPTIVE_AVG_POOL2D_BWD = 151,
    DP_OP_ADAPTIVE_MAX_POOL2D = 152,
    DP_OP_ADAPTIVE_MAX_POOL2D_BWD = 153,
    DP_OP_BATCH_NORM = 154,
    DP_OP_BATCH_NORM_BWD = 155,
    DP_OP_INTERPOLATE = 156,
    DP_OP_PAD = 157,
    DP_OP_NMS = 158,
    DP_OP_ADDCMUL = 159,
    DP_OP_ADDCDIV = 160,
    DP_OP_LERP = 161
};

/* copy(x) -> out */
#define DP_COPY_NAME "copy"
enum {
    DP_COPY_X = 0,
    DP_COPY_OUT = 1,
    DP_COPY_ARG_COUNT = 2
};

/* cast(x; dtype) -> out */
#define DP_CAST_NAME "cast"
enum {
    DP_CAST_X = 0,
    DP_CAST_DTYPE = 1,
    DP_CAST_OUT = 2,
    DP_CAST_ARG_COUNT = 3
};

/* full(; value, shape, dtype) -> out */
#define DP_FULL_NAME "full"
enum {
    DP_FULL_VALUE = 0,
    DP_FULL_SHAPE = 1,
    DP_FULL_DTYPE = 2,
    DP_FULL_OUT = 3,
    DP_FULL_ARG_COUNT = 4
};

/* arange(; start=0, stop, step=1, dtype) -> out */
#define DP_ARANGE_NAME "arange"
enum {
    DP_ARANGE_START = 0,
    DP_ARANGE_STOP = 1,
    DP_ARANGE_STEP = 2,
    DP_ARANGE_DTYPE = 3,
    DP_ARANGE_OUT = 4,
    DP_ARANGE_ARG_COUNT = 5
};

/* eye(; n_rows, n_cols?, k=0, dtype) -> out */
#define DP_EYE_NAME "eye"
enum {
    DP_EYE_N_ROWS = 0,
    DP_EYE_N_COLS = 1,
    DP_EYE_K = 2,
    DP_EYE_DTYPE = 3,
    DP_EYE_OUT = 4,
    DP_EYE_ARG_COUNT = 5
};

/* concat(x, y, x2?, x3?, x4?, x5?, x6?, x7?; axis=0) -> out */
#define DP_CONCAT_NAME "concat"
enum {
    DP_CONCAT_X = 0,
    DP_CONCAT_Y = 1,
    DP_CONCAT_X2 = 2,
    DP_CONCAT_X3 = 3,
    DP_CONCAT_X4 = 4,
    DP_CONCAT_X5 = 5,
    DP_CONCAT_X6 = 6,
    DP_CONCAT_X7 = 7,
    DP_CONCAT_AXIS = 8,
    DP_CONCAT_OUT = 9,
    DP_CONCAT_ARG_COUNT = 10
};

/* tril(x; k=0) -> out */
#define DP_TRIL_NAME "tril"
enum {
    DP_TRIL_X = 0,
    DP_TRIL_K = 1,
    DP_TRIL_OUT = 2,
    DP_TRIL_ARG_COUNT = 3
};

/* triu(x; k=0) -> out */
#define DP_TRIU_NAME "triu"
enum {
    DP_TRIU_X = 0,
    DP_TRIU_K = 1,
    DP_TRIU_OUT = 2,
    DP_TRIU_ARG_COUNT = 3
};

/* repeat_interleave(x, counts?; repeats?, axis?, output_size?) -> out */
#define DP_REPEAT_INTERLEAVE_NAME "repeat_interleave"
enum {
    DP_REPEAT_INTERLEAVE_X = 0,
    DP_REPEAT_INTERLEAVE_COUNTS = 1,
    DP_REPEAT_INTERLEAVE_REPEATS = 2,
    DP_REPEAT_INTERLEAVE_AXIS = 3,
    DP_REPEAT_INTERLEAVE_OUTPUT_SIZE = 4,
    DP_REPEAT_INTERLEAVE_OUT = 5,
    DP_REPEAT_INTERLEAVE_ARG_COUNT = 6
};

/* uniform(; shape, dtype, seed, offset=0, low=0, high=1) -> out */
#define DP_UNIFORM_NAME "uniform"
enum {
    DP_UNIFORM_SHAPE = 0,
    DP_UNIFORM_DTYPE = 1,
    DP_UNIFORM_SEED = 2,
    DP_UNIFORM_OFFSET = 3,
    DP_UNIFORM_LOW = 4,
    DP_UNIFORM_HIGH = 5,
    DP_UNIFORM_OUT = 6,
    DP_UNIFORM_ARG_COUNT = 7
};

/* normal(; shape, dtype, seed, offset=0, mean=0, std=1) -> out */
#define DP_NORMAL_NAME "normal"
enum {
    DP_NORMAL_SHAPE = 0,
    DP_NORMAL_DTYPE = 1,
    DP_NORMAL_SEED = 2,
    DP_NORMAL_OFFSET = 3,
    DP_NORMAL_MEAN = 4,
    DP_NORMAL_STD = 5,
    DP_NORMAL_OUT = 6,
    DP_NORMAL_ARG_COUNT = 7
};

/* multinomial(x; seed, offset=0, num_samples=1, replacement=false) -> out */
#define DP_MULTINOMIAL_NAME "multinomial"
enum {
    DP_MULTINOMIAL_X = 0,
    DP_MULTINOMIAL_SEED = 1,
    DP_MULTINOMIAL_OFFSET = 2,
    DP_MULTINOMIAL_NUM_SAMPLES = 3,
    DP_MULTINOMIAL_REPLACEMENT = 4,
    DP_MULTINOMIAL_OUT = 5,
    DP_MULTINOMIAL_ARG_COUNT = 6
};

/* neg(x) -> out */
#define DP_NEG_NAME "neg"
enum {
    DP_NEG_X = 0,
    DP_NEG_OUT = 1,
    DP_NEG_ARG_COUNT = 2
};

/* abs(x) -> out */
#define DP_ABS_NAME "abs"
enum {
    DP_ABS_X = 0,
    DP_ABS_OUT = 1,
    DP_ABS_ARG_COUNT = 2
};

/* sign(x) -> out */
#define DP_SIGN_NAME "sign"
enum {
    DP_SIGN_X = 0,
    DP_SIGN_OUT = 1,
    DP_SIGN_ARG_COUNT = 2
};

/* sqrt(x) -> out */
#define DP_SQRT_NAME "sqrt"
enum {
    DP_SQRT_X = 0,
    DP_SQRT_OUT = 1,
    DP_SQRT_ARG_COUNT = 2
};

/* rsqrt(x) -> out */
#define DP_RSQRT_NAME "rsqrt"
enum {
    DP_RSQRT_X = 0,
    DP_RSQRT_OUT = 1,
    DP_RSQRT_ARG_COUNT = 2
};

/* reciprocal(x) -> out */
#define DP_RECIPROCAL_NAME "reciprocal"
enum {
    DP_RECIPROCAL_X = 0,
    DP_RECIPROCAL_OUT = 1,
    DP_RECIPROCAL_ARG_COUNT = 2
};

/* exp(x) -> out */
#define DP_EXP_NAME "exp"
enum {
    DP_EXP_X = 0,
    DP_EXP_OUT = 1,
    DP_EXP_ARG_COUNT = 2
};

/* expm1(x) -> out */
#define DP_EXPM1_NAME "expm1"
enum {
    DP_EXPM1_X = 0,
    DP_EXPM1_OUT = 1,
    DP_EXPM1_ARG_COUNT = 2
};

/* log(x) -> out */
#define DP_LOG_NAME "log"
enum {
    DP_LOG_X = 0,
    DP_LOG_OUT = 1,
    DP_LOG_ARG_COUNT = 2
};

/* log1p(x) -> out */
#define DP_LOG1P_NAME "log1p"
enum {
    DP_LOG1P_X = 0,
    DP_LOG1P_OUT = 1,
    DP_LOG1P_ARG_COUNT = 2
};

/* sin(x) -> out */
#define DP_SIN_NAME "sin"
enum {
    DP_SIN_X = 0,
    DP_SIN_OUT = 1,
    DP_SIN_ARG_COUNT = 2
};

/* cos(x) -> out */
#define DP_COS_NAME "cos"
enum {
    DP_COS_X = 0,
    DP_COS_OUT = 1,
    DP_COS_ARG_COUNT = 2
};

/* tan(x) -> out */
#define DP_TAN_NAME "tan"
enum {
    DP_TAN_X = 0,
    DP_TAN_OUT = 1,
    DP_TAN_ARG_COUNT = 2
};

/* asin(x) -> out */
#define DP_ASIN_NAME "asin"
enum {
    DP_ASIN_X = 0,
    DP_ASIN_OUT = 1,
    DP_ASIN_ARG_COUNT = 2
};

/* acos(x) -> out */
#define DP_ACOS_NAME "acos"
enum {
    DP_ACOS_X = 0,
    DP_ACOS_OUT = 1,
    DP_ACOS_ARG_COUNT = 2
};

/* atan(x) -> out */
#define DP_ATAN_NAME "atan"
enum {
    DP_ATAN_X = 0,
    DP_ATAN_OUT = 1,
    DP_ATAN_ARG_COUNT = 2
};

/* tanh(x) -> out */
#define DP_TANH_NAME "tanh"
enum {
    DP_TANH_X = 0,
    DP_TANH_OUT = 1,
    DP_TANH_ARG_COUNT = 2
};

/* erf(x) -> out */
#define DP_ERF_NAME "erf"
enum {
    DP_ERF_X = 0,
    DP_ERF_OUT = 1,
    DP_ERF_ARG_COUNT = 2
};

/* floor(x) -> out */
#define DP_FLOOR_NAME "floor"
enum {
    DP_FLOOR_X = 0,
    DP_FLOOR_OUT = 1,
    DP_FLOOR_ARG_COUNT = 2
};

/* ceil(x) -> out */
#define DP_CEIL_NAME "ceil"
enum {
    DP_CEIL_X = 0,
    DP_CEIL_OUT = 1,
    DP_CEIL_ARG_COUNT = 2
};

/* round(x) -> out */
#define DP_ROUND_NAME "round"
enum {
    DP_ROUND_X = 0,
    DP_ROUND_OUT = 1,
    DP_ROUND_ARG_COUNT = 2
};

/* trunc(x) -> out */
#define DP_TRUNC_NAME "trunc"
enum {
    DP_TRUNC_X = 0,
    DP_TRUNC_OUT = 1,
    DP_TRUNC_ARG_COUNT = 2
};

/* isnan(x) -> out */
#define DP_ISNAN_NAME "isnan"
enum {
    DP_ISNAN_X = 0,
    DP_ISNAN_OUT = 1,
    DP_ISNAN_ARG_COUNT = 2
};

/* isinf(x) -> out */
#define DP_ISINF_NAME "isinf"
enum {
    DP_ISINF_X = 0,
    DP_ISINF_OUT = 1,
    DP_ISINF_ARG_COUNT = 2
};

/* isfinite(x) -> out */
#define DP_ISFINITE_NAME "isfinite"
enum {
    DP_ISFINITE_X = 0,
    DP_ISFINITE_OUT = 1,
    DP_ISFINITE_ARG_COUNT = 2
};

/* logical_not(x) -> out */
#define DP_LOGICAL_NOT_NAME "logical_not"
enum {
    DP_LOGICAL_NOT_X = 0,
    DP_LOGICAL_NOT_OUT = 1,
    DP_LOGICAL_NOT_ARG_COUNT = 2
};

/* relu(x) -> out */
#define DP_RELU_NAME "relu"
enum {
    DP_RELU_X = 0,
    DP_RELU_OUT = 1,
    DP_RELU_ARG_COUNT = 2
};

/* sigmoid(x) -> out */
#define DP_SIGMOID_NAME "sigmoid"
enum {
    DP_SIGMOID_X = 0,
    DP_SIGMOID_OUT = 1,
    DP_SIGMOID_ARG_COUNT = 2
};

/* silu(x) -> out */
#define DP_SILU_NAME "silu"
enum {
    DP_SILU_X = 0,
    DP_SILU_OUT = 1,
    DP_SILU_ARG_COUNT = 2
};

/* gelu(x; approximate=none) -> out */
#define DP_GELU_NAME "gelu"
enum {
    DP_GELU_X = 0,
    DP_GELU_APPROXIMATE = 1,
    DP_GELU_OUT = 2,
    DP_GELU_ARG_COUNT = 3
};
/* The choices of `approximate`. */
enum {
    DP_GELU_NONE = 0,
    DP_GELU_TANH = 1
};

/* add(x, y) -> out */
#define DP_ADD_NAME "add"
enum {
    DP_ADD_X = 0,
    DP_ADD_Y = 1,
    DP_ADD_OUT = 2,
    DP_ADD_ARG_COUNT = 3
};

/* subtract(x, y) -> out */
#define DP_SUBTRACT_NAME "subtract"
enum {
    DP_SUBTRACT_X = 0,
    DP_SUBTRACT_Y = 1,
    DP_SUBTRACT_OUT = 2,
    DP_SUBTRACT_ARG_COUNT = 3
};

/* multiply(x, y) -> out */
#define DP_MULTIPLY_NAME "multiply"
enum {
    DP_MULTIPLY_X = 0,
    DP_MULTIPLY_Y = 1,
    DP_MULTIPLY_OUT = 2,
    DP_MULTIPLY_ARG_COUNT = 3
};

/* divide(x, y) -> out */
#define DP_DIVIDE_NAME "divide"
enum {
    DP_DIVIDE_X = 0,
    DP_DIVIDE_Y = 1,
    DP_DIVIDE_OUT = 2,
    DP_DIVIDE_ARG_COUNT = 3
};

/* floor_divide(x, y) -> out */
#define DP_FLOOR_DIVIDE_NAME "floor_divide"
enum {
    DP_FLOOR_DIVIDE_X = 0,
    DP_FLOOR_DIVIDE_Y = 1,
    DP_FLOOR_DIVIDE_OUT = 2,
    DP_FLOOR_DIVIDE_ARG_COUNT = 3
};

/* remainder(x, y) -> out */
#define DP_REMAINDER_NAME "remainder"
enum {
    DP_REMAINDER_X = 0,
    DP_REMAINDER_Y = 1,
    DP_REMAINDER_OUT = 2,
    DP_REMAINDER_ARG_COUNT = 3
};

/* pow(x, y) -> out */
#define DP_POW_NAME "pow"
enum {
    DP_POW_X = 0,
    DP_POW_Y = 1,
    DP_POW_OUT = 2,
    DP_POW_ARG_COUNT = 3
};

/* maximum(x, y) -> out */
#define DP_MAXIMUM_NAME "maximum"
enum {
    DP_MAXIMUM_X = 0,
    DP_MAXIMUM_Y = 1,
    DP_MAXIMUM_OUT = 2,
    DP_MAXIMUM_ARG_COUNT = 3
};

/* minimum(x, y) -> out */
#define DP_MINIMUM_NAME "minimum"
enum {
    DP_MINIMUM_X = 0,
    DP_MINIMUM_Y = 1,
    DP_MINIMUM_OUT = 2,
    DP_MINIMUM_ARG_COUNT = 3
};

/* equal(x, y) -> out */
#define DP_EQUAL_NAME "equal"
enum {
    DP_EQUAL_X = 0,
    DP_EQUAL_Y = 1,
    DP_EQUAL_OUT = 2,
    DP_EQUAL_ARG_COUNT = 3
};

/* not_equal(x, y) -> out */
#define DP_NOT_EQUAL_NAME "not_equal"
enum {
    DP_NOT_EQUAL_X = 0,
    DP_NOT_EQUAL_Y = 1,
    DP_NOT_EQUAL_OUT = 2,
    DP_NOT_EQUAL_ARG_COUNT = 3
};

/* less(x, y) -> out */
#define DP_LESS_NAME "less"
enum {
    DP_LESS_X = 0,
    DP_LESS_Y = 1,
    DP_LESS_OUT = 2,
    DP_LESS_ARG_COUNT = 3
};

/* less_equal(x, y) -> out */
#define DP_LESS_EQUAL_NAME "less_equal"
enum {
    DP_LESS_EQUAL_X = 0,
    DP_LESS_EQUAL_Y = 1,
    DP_LESS_EQUAL_OUT = 2,
    DP_LESS_EQUAL_ARG_COUNT = 3
};

/* greater(x, y) -> out */
#define DP_GREATER_NAME "greater"
enum {
    DP_GREATER_X = 0,
    DP_GREATER_Y = 1,
    DP_GREATER_OUT = 2,
    DP_GREATER_ARG_COUNT = 3
};

/* greater_equal(x, y) -> out */
#define DP_GREATER_EQUAL_NAME "greater_equal"
enum {
    DP_GREATER_EQUAL_X = 0,
    DP_GREATER_EQUAL_Y = 1,
    DP_GREATER_EQUAL_OUT = 2,
    DP_GREATER_EQUAL_ARG_COUNT = 3
};

/* logical_and(x, y) -> out */
#define DP_LOGICAL_AND_NAME "logical_and"
enum {
    DP_LOGICAL_AND_X = 0,
    DP_LOGICAL_AND_Y = 1,
    DP_LOGICAL_AND_OUT = 2,
    DP_LOGICAL_AND_ARG_COUNT = 3
};

/* logical_or(x, y) -> out */
#define DP_LOGICAL_OR_NAME "logical_or"
enum {
    DP_LOGICAL_OR_X = 0,
    DP_LOGICAL_OR_Y = 1,
    DP_LOGICAL_OR_OUT = 2,
    DP_LOGICAL_OR_ARG_COUNT = 3
};

/* logical_xor(x, y) -> out */
#define DP_LOGICAL_XOR_NAME "logical_xor"
enum {
    DP_LOGICAL_XOR_X = 0,
    DP_LOGICAL_XOR_Y = 1,
    DP_LOGICAL_XOR_OUT = 2,
    DP_LOGICAL_XOR_ARG_COUNT = 3
};

/* bitwise_and(x, y) -> out */
#define DP_BITWISE_AND_NAME "bitwise_and"
enum {
    DP_BITWISE_AND_X = 0,
    DP_BITWISE_AND_Y = 1,
    DP_BITWISE_AND_OUT = 2,
    DP_BITWISE_AND_ARG_COUNT = 3
};

/* bitwise_or(x, y) -> out */
#define DP_BITWISE_OR_NAME "bitwise_or"
enum {
    DP_BITWISE_OR_X = 0,
    DP_BITWISE_OR_Y = 1,
    DP_BITWISE_OR_OUT = 2,
    DP_BITWISE_OR_ARG_COUNT = 3
};

/* bitwise_xor(x, y) -> out */
#define DP_BITWISE_XOR_NAME "bitwise_xor"
enum {
    DP_BITWISE_XOR_X = 0,
    DP_BITWISE_XOR_Y = 1,
    DP_BITWISE_XOR_OUT = 2,
    DP_BITWISE_XOR_ARG_COUNT = 3
};

/* where(condition, x, y) -> out */
#define DP_WHERE_NAME "where"
enum {
    DP_WHERE_CONDITION = 0,
    DP_WHERE_X = 1,
    DP_WHERE_Y = 2,
    DP_WHERE_OUT = 3,
    DP_WHERE_ARG_COUNT = 4
};

/* clip(x, min?, max?) -> out */
#define DP_CLIP_NAME "clip"
enum {
    DP_CLIP_X = 0,
    DP_CLIP_MIN = 1,
    DP_CLIP_MAX = 2,
    DP_CLIP_OUT = 3,
    DP_CLIP_ARG_COUNT = 4
};

/* sum(x; axes?, keepdims=false) -> out */
#define DP_SUM_NAME "sum"
enum {
    DP_SUM_X = 0,
    DP_SUM_AXES = 1,
    DP_SUM_KEEPDIMS = 2,
    DP_SUM_OUT = 3,
    DP_SUM_ARG_COUNT = 4
};

/* mean(x; axes?, keepdims=false) -> out */
#define DP_MEAN_NAME "mean"
enum {
    DP_MEAN_X = 0,
    DP_MEAN_AXES = 1,
    DP_MEAN_KEEPDIMS = 2,
    DP_MEAN_OUT = 3,
    DP_MEAN_ARG_COUNT = 4
};

/* prod(x; axes?, keepdims=false) -> out */
#define DP_PROD_NAME "prod"
enum {
    DP_PROD_X = 0,
    DP_PROD_AXES = 1,
    DP_PROD_KEEPDIMS = 2,
    DP_PROD_OUT = 3,
    DP_PROD_ARG_COUNT = 4
};

/* max(x; axes?, keepdims=false) -> out */
#define DP_MAX_NAME "max"
enum {
    DP_MAX_X = 0,
    DP_MAX_AXES = 1,
    DP_MAX_KEEPDIMS = 2,
    DP_MAX_OUT = 3,
    DP_MAX_ARG_COUNT = 4
};

/* min(x; axes?, keepdims=false) -> out */
#define DP_MIN_NAME "min"
enum {
    DP_MIN_X = 0,
    DP_MIN_AXES = 1,
    DP_MIN_KEEPDIMS = 2,
    DP_MIN_OUT = 3,
    DP_MIN_ARG_COUNT = 4
};

/* argmax(x; axis?, keepdims=false) -> out */
#define DP_ARGMAX_NAME "argmax"
enum {
    DP_ARGMAX_X = 0,
    DP_ARGMAX_AXIS = 1,
    DP_ARGMAX_KEEPDIMS = 2,
    DP_ARGMAX_OUT = 3,
    DP_ARGMAX_ARG_COUNT = 4
};

/* argmin(x; axis?, keepdims=false) -> out */
#define DP_ARGMIN_NAME "argmin"
enum {
    DP_ARGMIN_X = 0,
    DP_ARGMIN_AXIS = 1,
    DP_ARGMIN_KEEPDIMS = 2,
    DP_ARGMIN_OUT = 3,
    DP_ARGMIN_ARG_COUNT = 4
};

/* any(x; axes?, keepdims=false) -> out */
#define DP_ANY_NAME "any"
enum {
    DP_ANY_X = 0,
    DP_ANY_AXES = 1,
    DP_ANY_KEEPDIMS = 2,
    DP_ANY_OUT = 3,
    DP_ANY_ARG_COUNT = 4
};

/* all(x; axes?, keepdims=false) -> out */
#define DP_ALL_NAME "all"
enum {
    DP_ALL_X = 0,
    DP_ALL_AXES = 1,
    DP_ALL_KEEPDIMS = 2,
    DP_ALL_OUT = 3,
    DP_ALL_ARG_COUNT = 4
};

/* logsumexp(x; axes?, keepdims=false) -> out */
#define DP_LOGSUMEXP_NAME "logsumexp"
enum {
    DP_LOGSUMEXP_X = 0,
    DP_LOGSUMEXP_AXES = 1,
    DP_LOGSUMEXP_KEEPDIMS = 2,
    DP_LOGSUMEXP_OUT = 3,
    DP_LOGSUMEXP_ARG_COUNT = 4
};

/* cumsum(x; axis=-1) -> out */
#define DP_CUMSUM_NAME "cumsum"
enum {
    DP_CUMSUM_X = 0,
    DP_CUMSUM_AXIS = 1,
    DP_CUMSUM_OUT = 2,
    DP_CUMSUM_ARG_COUNT = 3
};

/* sort(x; axis=-1, descending=false) -> out, indices? */
#define DP_SORT_NAME "sort"
enum {
    DP_SORT_X = 0,
    DP_SORT_AXIS = 1,
    DP_SORT_DESCENDING = 2,
    DP_SORT_OUT = 3,
    DP_SORT_INDICES = 4,
    DP_SORT_ARG_COUNT = 5
};

/* topk(x; k, axis=-1, largest=true) -> out, indices? */
#define DP_TOPK_NAME "topk"
enum {
    DP_TOPK_X = 0,
    DP_TOPK_K = 1,
    DP_TOPK_AXIS = 2,
    DP_TOPK_LARGEST = 3,
    DP_TOPK_OUT = 4,
    DP_TOPK_INDICES = 5,
    DP_TOPK_ARG_COUNT = 6
};

/* embedding(x, weight) -> out */
#define DP_EMBEDDING_NAME "embedding"
enum {
    DP_EMBEDDING_X = 0,
    DP_EMBEDDING_WEIGHT = 1,
    DP_EMBEDDING_OUT = 2,
    DP_EMBEDDING_ARG_COUNT = 3
};

/* index_select(x, indices; axis=0) -> out */
#define DP_INDEX_SELECT_NAME "index_select"
enum {
    DP_INDEX_SELECT_X = 0,
    DP_INDEX_SELECT_INDICES = 1,
    DP_INDEX_SELECT_AXIS = 2,
    DP_INDEX_SELECT_OUT = 3,
    DP_INDEX_SELECT_ARG_COUNT = 4
};

/* index_add(x, indices, source; axis=0, alpha=1) -> out */
#define DP_INDEX_ADD_NAME "index_add"
enum {
    DP_INDEX_ADD_X = 0,
    DP_INDEX_ADD_INDICES = 1,
    DP_INDEX_ADD_SOURCE = 2,
    DP_INDEX_ADD_AXIS = 3,
    DP_INDEX_ADD_ALPHA = 4,
    DP_INDEX_ADD_OUT = 5,
    DP_INDEX_ADD_ARG_COUNT = 6
};

/* index_put(x, indices, values; accumulate=false) -> out */
#define DP_INDEX_PUT_NAME "index_put"
enum {
    DP_INDEX_PUT_X = 0,
    DP_INDEX_PUT_INDICES = 1,
    DP_INDEX_PUT_VALUES = 2,
    DP_INDEX_PUT_ACCUMULATE = 3,
    DP_INDEX_PUT_OUT = 4,
    DP_INDEX_PUT_ARG_COUNT = 5
};

/* take_along_axis(x, indices; axis=-1) -> out */
#define DP_TAKE_ALONG_AXIS_NAME "take_along_axis"
enum {
    DP_TAKE_ALONG_AXIS_X = 0,
    DP_TAKE_ALONG_AXIS_INDICES = 1,
    DP_TAKE_ALONG_AXIS_AXIS = 2,
    DP_TAKE_ALONG_AXIS_OUT = 3,
    DP_TAKE_ALONG_AXIS_ARG_COUNT = 4
};

/* put_along_axis(x, indices, values; axis=-1, accumulate=false) -> out */
#define DP_PUT_ALONG_AXIS_NAME "put_along_axis"
enum {
    DP_PUT_ALONG_AXIS_X = 0,
    DP_PUT_ALONG_AXIS_INDICES = 1,
    DP_PUT_ALONG_AXIS_VALUES = 2,
    DP_PUT_ALONG_AXIS_AXIS = 3,
    DP_PUT_ALONG_AXIS_ACCUMULATE = 4,
    DP_PUT_ALONG_AXIS_OUT = 5,
    DP_PUT_ALONG_AXIS_ARG_COUNT = 6
};

/* masked_select(x, mask) -> out, count */
#define DP_MASKED_SELECT_NAME "masked_select"
enum {
    DP_MASKED_SELECT_X = 0,
    DP_MASKED_SELECT_MASK = 1,
    DP_MASKED_SELECT_OUT = 2,
    DP_MASKED_SELECT_COUNT = 3,
    DP_MASKED_SELECT_ARG_COUNT = 4
};

/* nonzero(x) -> out, count */
#define DP_NONZERO_NAME "nonzero"
enum {
    DP_NONZERO_X = 0,
    DP_NONZERO_OUT = 1,
    DP_NONZERO_COUNT = 2,
    DP_NONZERO_ARG_COUNT = 3
};

/* cross_entropy(x, target, weight?; ignore_index=-100, label_smoothing=0, reduction=mean) -> out, lse? */
#define DP_CROSS_ENTROPY_NAME "cross_entropy"
enum {
    DP_CROSS_ENTROPY_X = 0,
    DP_CROSS_ENTROPY_TARGET = 1,
    DP_CROSS_ENTROPY_WEIGHT = 2,
    DP_CROSS_ENTROPY_IGNORE_INDEX = 3,
    DP_CROSS_ENTROPY_LABEL_SMOOTHING = 4,
    DP_CROSS_ENTROPY_REDUCTION = 5,
    DP_CROSS_ENTROPY_OUT = 6,
    DP_CROSS_ENTROPY_LSE = 7,
    DP_CROSS_ENTROPY_ARG_COUNT = 8
};
/* The choices of `reduction`. */
enum {
    DP_REDUCTION_MEAN = 0,
    DP_REDUCTION_SUM = 1,
    DP_REDUCTION_NONE = 2
};

/* cross_entropy_bwd(dout, x, target, lse, weight?; ignore_index=-100, label_smoothing=0, reduction=mean) -> dx */
#define DP_CROSS_ENTROPY_BWD_NAME "cross_entropy_bwd"
enum {
    DP_CROSS_ENTROPY_BWD_DOUT = 0,
    DP_CROSS_ENTROPY_BWD_X = 1,
    DP_CROSS_ENTROPY_BWD_TARGET = 2,
    DP_CROSS_ENTROPY_BWD_LSE = 3,
    DP_CROSS_ENTROPY_BWD_WEIGHT = 4,
    DP_CROSS_ENTROPY_BWD_IGNORE_INDEX = 5,
    DP_CROSS_ENTROPY_BWD_LABEL_SMOOTHING = 6,
    DP_CROSS_ENTROPY_BWD_REDUCTION = 7,
    DP_CROSS_ENTROPY_BWD_DX = 8,
    DP_CROSS_ENTROPY_BWD_ARG_COUNT = 9
};

/* dropout(x; seed, offset=0, p=0.5) -> out, mask? */
#define DP_DROPOUT_NAME "dropout"
enum {
    DP_DROPOUT_X = 0,
    DP_DROPOUT_SEED = 1,
    DP_DROPOUT_OFFSET = 2,
    DP_DROPOUT_P = 3,
    DP_DROPOUT_OUT = 4,
    DP_DROPOUT_MASK = 5,
    DP_DROPOUT_ARG_COUNT = 6
};

/* adamw(param, grad, exp_avg, exp_avg_sq; step, lr=0.001, beta1=0.9, beta2=0.999, eps=1e-08, weight_decay=0.01) */
#define DP_ADAMW_NAME "adamw"
enum {
    DP_ADAMW_PARAM = 0,
    DP_ADAMW_GRAD = 1,
    DP_ADAMW_EXP_AVG = 2,
    DP_ADAMW_EXP_AVG_SQ = 3,
    DP_ADAMW_STEP = 4,
    DP_ADAMW_LR = 5,
    DP_ADAMW_BETA1 = 6,
    DP_ADAMW_BETA2 = 7,
    DP_ADAMW_EPS = 8,
    DP_ADAMW_WEIGHT_DECAY = 9,
    DP_ADAMW_ARG_COUNT = 10
};

/* embedding_bwd(dout, x; num_embeddings, padding_index?) -> dweight */
#define DP_EMBEDDING_BWD_NAME "embedding_bwd"
enum {
    DP_EMBEDDING_BWD_DOUT = 0,
    DP_EMBEDDING_BWD_X = 1,
    DP_EMBEDDING_BWD_NUM_EMBEDDINGS = 2,
    DP_EMBEDDING_BWD_PADDING_INDEX = 3,
    DP_EMBEDDING_BWD_DWEIGHT = 4,
    DP_EMBEDDING_BWD_ARG_COUNT = 5
};

/* relu_bwd(dout, x) -> dx */
#define DP_RELU_BWD_NAME "relu_bwd"
enum {
    DP_RELU_BWD_DOUT = 0,
    DP_RELU_BWD_X = 1,
    DP_RELU_BWD_DX = 2,
    DP_RELU_BWD_ARG_COUNT = 3
};

/* sigmoid_bwd(dout, out) -> dx */
#define DP_SIGMOID_BWD_NAME "sigmoid_bwd"
enum {
    DP_SIGMOID_BWD_DOUT = 0,
    DP_SIGMOID_BWD_OUT = 1,
    DP_SIGMOID_BWD_DX = 2,
    DP_SIGMOID_BWD_ARG_COUNT = 3
};

/* tanh_bwd(dout, out) -> dx */
#define DP_TANH_BWD_NAME "tanh_bwd"
enum {
    DP_TANH_BWD_DOUT = 0,
    DP_TANH_BWD_OUT = 1,
    DP_TANH_BWD_DX = 2,
    DP_TANH_BWD_ARG_COUNT = 3
};

/* silu_bwd(dout, x) -> dx */
#define DP_SILU_BWD_NAME "silu_bwd"
enum {
    DP_SILU_BWD_DOUT = 0,
    DP_SILU_BWD_X = 1,
    DP_SILU_BWD_DX = 2,
    DP_SILU_BWD_ARG_COUNT = 3
};

/* gelu_bwd(dout, x; approximate=none) -> dx */
#define DP_GELU_BWD_NAME "gelu_bwd"
enum {
    DP_GELU_BWD_DOUT = 0,
    DP_GELU_BWD_X = 1,
    DP_GELU_BWD_APPROXIMATE = 2,
    DP_GELU_BWD_DX = 3,
    DP_GELU_BWD_ARG_COUNT = 4
};

/* swiglu(x, y?, bias?) -> out */
#define DP_SWIGLU_NAME "swiglu"
enum {
    DP_SWIGLU_X = 0,
    DP_SWIGLU_Y = 1,
    DP_SWIGLU_BIAS = 2,
    DP_SWIGLU_OUT = 3,
    DP_SWIGLU_ARG_COUNT = 4
};

/* fused_swiglu_bwd(dout, x) -> dx */
#define DP_FUSED_SWIGLU_BWD_NAME "fused_swiglu_bwd"
enum {
    DP_FUSED_SWIGLU_BWD_DOUT = 0,
    DP_FUSED_SWIGLU_BWD_X = 1,
    DP_FUSED_SWIGLU_BWD_DX = 2,
    DP_FUSED_SWIGLU_BWD_ARG_COUNT = 3
};

/* fused_swiglu_scale(x, scale) -> out */
#define DP_FUSED_SWIGLU_SCALE_NAME "fused_swiglu_scale"
enum {
    DP_FUSED_SWIGLU_SCALE_X = 0,
    DP_FUSED_SWIGLU_SCALE_SCALE = 1,
    DP_FUSED_SWIGLU_SCALE_OUT = 2,
    DP_FUSED_SWIGLU_SCALE_ARG_COUNT = 3
};

/* fused_swiglu_scale_bwd(x, scale, dout) -> dx, dscale */
#define DP_FUSED_SWIGLU_SCALE_BWD_NAME "fused_swiglu_scale_bwd"
enum {
    DP_FUSED_SWIGLU_SCALE_BWD_X = 0,
    DP_FUSED_SWIGLU_SCALE_BWD_SCALE = 1,
    DP_FUSED_SWIGLU_SCALE_BWD_DOUT = 2,
    DP_FUSED_SWIGLU_SCALE_BWD_DX = 3,
    DP_FUSED_SWIGLU_SCALE_BWD_DSCALE = 4,
    DP_FUSED_SWIGLU_SCALE_BWD_ARG_COUNT = 5
};

/* layer_norm(x, weight?, bias?; eps=1e-05, axis=-1) -> out, mean?, variance? */
#define DP_LAYER_NORM_NAME "layer_norm"
enum {
    DP_LAYER_NORM_X = 0,
    DP_LAYER_NORM_WEIGHT = 1,
    DP_LAYER_NORM_BIAS = 2,
    DP_LAYER_NORM_EPS = 3,
    DP_LAYER_NORM_AXIS = 4,
    DP_LAYER_NORM_OUT = 5,
    DP_LAYER_NORM_MEAN = 6,
    DP_LAYER_NORM_VARIANCE = 7,
    DP_LAYER_NORM_ARG_COUNT = 8
};

/* layer_norm_bwd(dout, x, mean, variance, weight?; eps=1e-05, axis=-1) -> dx, dweight?, dbias? */
#define DP_LAYER_NORM_BWD_NAME "layer_norm_bwd"
enum {
    DP_LAYER_NORM_BWD_DOUT = 0,
    DP_LAYER_NORM_BWD_X = 1,
    DP_LAYER_NORM_BWD_MEAN = 2,
    DP_LAYER_NORM_BWD_VARIANCE = 3,
    DP_LAYER_NORM_BWD_WEIGHT = 4,
    DP_LAYER_NORM_BWD_EPS = 5,
    DP_LAYER_NORM_BWD_AXIS = 6,
    DP_LAYER_NORM_BWD_DX = 7,
    DP_LAYER_NORM_BWD_DWEIGHT = 8,
    DP_LAYER_NORM_BWD_DBIAS = 9,
    DP_LAYER_NORM_BWD_ARG_COUNT = 10
};

/* rms_norm(x, weight?; eps=1e-06) -> out */
#define DP_RMS_NORM_NAME "rms_norm"
enum {
    DP_RMS_NORM_X = 0,
    DP_RMS_NORM_WEIGHT = 1,
    DP_RMS_NORM_EPS = 2,
    DP_RMS_NORM_OUT = 3,
    DP_RMS_NORM_ARG_COUNT = 4
};

/* rms_norm_bwd(dout, x, weight?; eps=1e-06) -> dx, dweight? */
#define DP_RMS_NORM_BWD_NAME "rms_norm_bwd"
enum {
    DP_RMS_NORM_BWD_DOUT = 0,
    DP_RMS_NORM_BWD_X = 1,
    DP_RMS_NORM_BWD_WEIGHT = 2,
    DP_RMS_NORM_BWD_EPS = 3,
    DP_RMS_NORM_BWD_DX = 4,
    DP_RMS_NORM_BWD_DWEIGHT = 5,
    DP_RMS_NORM_BWD_ARG_COUNT = 6
};

/* add_rms_norm(x, residual, weight?; eps=1e-06) -> out, sum */
#define DP_ADD_RMS_NORM_NAME "add_rms_norm"
enum {
    DP_ADD_RMS_NORM_X = 0,
    DP_ADD_RMS_NORM_RESIDUAL = 1,
    DP_ADD_RMS_NORM_WEIGHT = 2,
    DP_ADD_RMS_NORM_EPS = 3,
    DP_ADD_RMS_NORM_OUT = 4,
    DP_ADD_RMS_NORM_SUM = 5,
    DP_ADD_RMS_NORM_ARG_COUNT = 6
};

/* softmax(x; axis=-1) -> out */
#define DP_SOFTMAX_NAME "softmax"
enum {
    DP_SOFTMAX_X = 0,
    DP_SOFTMAX_AXIS = 1,
    DP_SOFTMAX_OUT = 2,
    DP_SOFTMAX_ARG_COUNT = 3
};

/* softmax_bwd(dout, out; axis=-1) -> dx */
#define DP_SOFTMAX_BWD_NAME "softmax_bwd"
enum {
    DP_SOFTMAX_BWD_DOUT = 0,
    DP_SOFTMAX_BWD_OUT = 1,
    DP_SOFTMAX_BWD_AXIS = 2,
    DP_SOFTMAX_BWD_DX = 3,
    DP_SOFTMAX_BWD_ARG_COUNT = 4
};

/* log_softmax(x; axis=-1) -> out */
#define DP_LOG_SOFTMAX_NAME "log_softmax"
enum {
    DP_LOG_SOFTMAX_X = 0,
    DP_LOG_SOFTMAX_AXIS = 1,
    DP_LOG_SOFTMAX_OUT = 2,
    DP_LOG_SOFTMAX_ARG_COUNT = 3
};

/* log_softmax_bwd(dout, out; axis=-1) -> dx */
#define DP_LOG_SOFTMAX_BWD_NAME "log_softmax_bwd"
enum {
    DP_LOG_SOFTMAX_BWD_DOUT = 0,
    DP_LOG_SOFTMAX_BWD_OUT = 1,
    DP_LOG_SOFTMAX_BWD_AXIS = 2,
    DP_LOG_SOFTMAX_BWD_DX = 3,
    DP_LOG_SOFTMAX_BWD_ARG_COUNT = 4
};

/* rope(x, positions, cos, sin; style=half) -> out */
#define DP_ROPE_NAME "rope"
enum {
    DP_ROPE_X = 0,
    DP_ROPE_POSITIONS = 1,
    DP_ROPE_COS = 2,
    DP_ROPE_SIN = 3,
    DP_ROPE_STYLE = 4,
    DP_ROPE_OUT = 5,
    DP_ROPE_ARG_COUNT = 6
};
/* The choices of `style`. */
enum {
    DP_ROPE_HALF = 0,
    DP_ROPE_INTERLEAVED = 1
};

/* rope_bwd(dout, positions, cos, sin; style=half) -> dx */
#define DP_ROPE_BWD_NAME "rope_bwd"
enum {
    DP_ROPE_BWD_DOUT = 0,
    DP_ROPE_BWD_POSITIONS = 1,
    DP_ROPE_BWD_COS = 2,
    DP_ROPE_BWD_SIN = 3,
    DP_ROPE_BWD_STYLE = 4,
    DP_ROPE_BWD_DX = 5,
    DP_ROPE_BWD_ARG_COUNT = 6
};

/* matmul(a, b, bias?; transpose_a=false, transpose_b=false, activation=identity) -> out */
#define DP_MATMUL_NAME "matmul"
enum {
    DP_MATMUL_A = 0,
    DP_MATMUL_B = 1,
    DP_MATMUL_BIAS = 2,
    DP_MATMUL_TRANSPOSE_A = 3,
    DP_MATMUL_TRANSPOSE_B = 4,
    DP_MATMUL_ACTIVATION = 5,
    DP_MATMUL_OUT = 6,
    DP_MATMUL_ARG_COUNT = 7
};
/* The choices of `activation`. */
enum {
    DP_ACTIVATION_IDENTITY = 0,
    DP_ACTIVATION_RELU = 1,
    DP_ACTIVATION_RELU6 = 2,
    DP_ACTIVATION_SIGMOID = 3,
    DP_ACTIVATION_TANH = 4,
    DP_ACTIVATION_SILU = 5,
    DP_ACTIVATION_GELU = 6,
    DP_ACTIVATION_GELU_TANH = 7
};

/* attention(q, k, v, mask?; causal=false, scale?) -> out, lse? */
#define DP_ATTENTION_NAME "attention"
enum {
    DP_ATTENTION_Q = 0,
    DP_ATTENTION_K = 1,
    DP_ATTENTION_V = 2,
    DP_ATTENTION_MASK = 3,
    DP_ATTENTION_CAUSAL = 4,
    DP_ATTENTION_SCALE = 5,
    DP_ATTENTION_OUT = 6,
    DP_ATTENTION_LSE = 7,
    DP_ATTENTION_ARG_COUNT = 8
};

/* attention_bwd(dout, q, k, v, out, lse, mask?; causal=false, scale?) -> dq, dk, dv */
#define DP_ATTENTION_BWD_NAME "attention_bwd"
enum {
    DP_ATTENTION_BWD_DOUT = 0,
    DP_ATTENTION_BWD_Q = 1,
    DP_ATTENTION_BWD_K = 2,
    DP_ATTENTION_BWD_V = 3,
    DP_ATTENTION_BWD_OUT = 4,
    DP_ATTENTION_BWD_LSE = 5,
    DP_ATTENTION_BWD_MASK = 6,
    DP_ATTENTION_BWD_CAUSAL = 7,
    DP_ATTENTION_BWD_SCALE = 8,
    DP_ATTENTION_BWD_DQ = 9,
    DP_ATTENTION_BWD_DK = 10,
    DP_ATTENTION_BWD_DV = 11,
    DP_ATTENTION_BWD_ARG_COUNT = 12
};

/* attention_varlen(q, k, v, cu_seqlens_q, cu_seqlens_k; causal=false, scale?, max_seqlen_q?, max_seqlen_k?) -> out, lse? */
#define DP_ATTENTION_VARLEN_NAME "attention_varlen"
enum {
    DP_ATTENTION_VARLEN_Q = 0,
    DP_ATTENTION_VARLEN_K = 1,
    DP_ATTENTION_VARLEN_V = 2,
    DP_ATTENTION_VARLEN_CU_SEQLENS_Q = 3,
    DP_ATTENTION_VARLEN_CU_SEQLENS_K = 4,
    DP_ATTENTION_VARLEN_CAUSAL = 5,
    DP_ATTENTION_VARLEN_SCALE = 6,
    DP_ATTENTION_VARLEN_MAX_SEQLEN_Q = 7,
    DP_ATTENTION_VARLEN_MAX_SEQLEN_K = 8,
    DP_ATTENTION_VARLEN_OUT = 9,
    DP_ATTENTION_VARLEN_LSE = 10,
    DP_ATTENTION_VARLEN_ARG_COUNT = 11
};

/* attention_varlen_bwd(dout, q, k, v, out, lse, cu_seqlens_q, cu_seqlens_k; causal=false, scale?, max_seqlen_q?, max_seqlen_k?) -> dq, dk, dv */
#define DP_ATTENTION_VARLEN_BWD_NAME "attention_varlen_bwd"
enum {
    DP_ATTENTION_VARLEN_BWD_DOUT = 0,
    DP_ATTENTION_VARLEN_BWD_Q = 1,
    DP_ATTENTION_VARLEN_BWD_K = 2,
    DP_ATTENTION_VARLEN_BWD_V = 3,
    DP_ATTENTION_VARLEN_BWD_OUT = 4,
    DP_ATTENTION_VARLEN_BWD_LSE = 5,
    DP_ATTENTION_VARLEN_BWD_CU_SEQLENS_Q = 6,
    DP_ATTENTION_VARLEN_BWD_CU_SEQLENS_K = 7,
    DP_ATTENTION_VARLEN_BWD_CAUSAL = 8,
    DP_ATTENTION_VARLEN_BWD_SCALE = 9,
    DP_ATTENTION_VARLEN_BWD_MAX_SEQLEN_Q = 10,
    DP_ATTENTION_VARLEN_BWD_MAX_SEQLEN_K = 11,
    DP_ATTENTION_VARLEN_BWD_DQ = 12,
    DP_ATTENTION_VARLEN_BWD_DK = 13,
    DP_ATTENTION_VARLEN_BWD_DV = 14,
    DP_ATTENTION_VARLEN_BWD_ARG_COUNT = 15
};

/* kv_cache_write(k, v, slots, k_cache, v_cache) */
#define DP_KV_CACHE_WRITE_NAME "kv_cache_write"
enum {
    DP_KV_CACHE_WRITE_K = 0,
    DP_KV_CACHE_WRITE_V = 1,
    DP_KV_CACHE_WRITE_SLOTS = 2,
    DP_KV_CACHE_WRITE_K_CACHE = 3,
    DP_KV_CACHE_WRITE_V_CACHE = 4,
    DP_KV_CACHE_WRITE_ARG_COUNT = 5
};

/* paged_attention(q, k_cache, v_cache, block_tables, cu_seqlens_q, kv_lens; scale?) -> out */
#define DP_PAGED_ATTENTION_NAME "paged_attention"
enum {
    DP_PAGED_ATTENTION_Q = 0,
    DP_PAGED_ATTENTION_K_CACHE = 1,
    DP_PAGED_ATTENTION_V_CACHE = 2,
    DP_PAGED_ATTENTION_BLOCK_TABLES = 3,
    DP_PAGED_ATTENTION_CU_SEQLENS_Q = 4,
    DP_PAGED_ATTENTION_KV_LENS = 5,
    DP_PAGED_ATTENTION_SCALE = 6,
    DP_PAGED_ATTENTION_OUT = 7,
    DP_PAGED_ATTENTION_ARG_COUNT = 8
};

/* speculate_pre_process(input_ids, seq_lens, draft_tokens, seq_lens_encoder; token_num) -> ids_remove_padding, batch_id_per_token, cu_seqlens_q, cu_seqlens_k, cu_seq_lens_q_output, batch_id_per_token_output, real_output_token_num */
#define DP_SPECULATE_PRE_PROCESS_NAME "speculate_pre_process"
enum {
    DP_SPECULATE_PRE_PROCESS_INPUT_IDS = 0,
    DP_SPECULATE_PRE_PROCESS_SEQ_LENS = 1,
    DP_SPECULATE_PRE_PROCESS_DRAFT_TOKENS = 2,
    DP_SPECULATE_PRE_PROCESS_SEQ_LENS_ENCODER = 3,
    DP_SPECULATE_PRE_PROCESS_TOKEN_NUM = 4,
    DP_SPECULATE_PRE_PROCESS_IDS_REMOVE_PADDING = 5,
    DP_SPECULATE_PRE_PROCESS_BATCH_ID_PER_TOKEN = 6,
    DP_SPECULATE_PRE_PROCESS_CU_SEQLENS_Q = 7,
    DP_SPECULATE_PRE_PROCESS_CU_SEQLENS_K = 8,
    DP_SPECULATE_PRE_PROCESS_CU_SEQ_LENS_Q_OUTPUT = 9,
    DP_SPECULATE_PRE_PROCESS_BATCH_ID_PER_TOKEN_OUTPUT = 10,
    DP_SPECULATE_PRE_PROCESS_REAL_OUTPUT_TOKEN_NUM = 11,
    DP_SPECULATE_PRE_PROCESS_ARG_COUNT = 12
};

/* fp8_quant(x; block_rows=1, pow2=false) -> q, scale */
#define DP_FP8_QUANT_NAME "fp8_quant"
enum {
    DP_FP8_QUANT_X = 0,
    DP_FP8_QUANT_BLOCK_ROWS = 1,
    DP_FP8_QUANT_POW2 = 2,
    DP_FP8_QUANT_Q = 3,
    DP_FP8_QUANT_SCALE = 4,
    DP_FP8_QUANT_ARG_COUNT = 5
};

/* fp8_dequant(q, scale; block_rows=1, dtype=bf16) -> out */
#define DP_FP8_DEQUANT_NAME "fp8_dequant"
enum {
    DP_FP8_DEQUANT_Q = 0,
    DP_FP8_DEQUANT_SCALE = 1,
    DP_FP8_DEQUANT_BLOCK_ROWS = 2,
    DP_FP8_DEQUANT_DTYPE = 3,
    DP_FP8_DEQUANT_OUT = 4,
    DP_FP8_DEQUANT_ARG_COUNT = 5
};

/* fp8_gemm(a, a_scale, b, b_scale, c?; dtype=bf16) -> out */
#define DP_FP8_GEMM_NAME "fp8_gemm"
enum {
    DP_FP8_GEMM_A = 0,
    DP_FP8_GEMM_A_SCALE = 1,
    DP_FP8_GEMM_B = 2,
    DP_FP8_GEMM_B_SCALE = 3,
    DP_FP8_GEMM_C = 4,
    DP_FP8_GEMM_DTYPE = 5,
    DP_FP8_GEMM_OUT = 6,
    DP_FP8_GEMM_ARG_COUNT = 7
};

/* fp8_gemm_grouped(a, a_scale, b, b_scale, group; dtype=bf16) -> out */
#define DP_FP8_GEMM_GROUPED_NAME "fp8_gemm_grouped"
enum {
    DP_FP8_GEMM_GROUPED_A = 0,
    DP_FP8_GEMM_GROUPED_A_SCALE = 1,
    DP_FP8_GEMM_GROUPED_B = 2,
    DP_FP8_GEMM_GROUPED_B_SCALE = 3,
    DP_FP8_GEMM_GROUPED_GROUP = 4,
    DP_FP8_GEMM_GROUPED_DTYPE = 5,
    DP_FP8_GEMM_GROUPED_OUT = 6,
    DP_FP8_GEMM_GROUPED_ARG_COUNT = 7
};

/* fp8_gemm_masked(a, a_scale, b, b_scale, rows; dtype=bf16) -> out */
#define DP_FP8_GEMM_MASKED_NAME "fp8_gemm_masked"
enum {
    DP_FP8_GEMM_MASKED_A = 0,
    DP_FP8_GEMM_MASKED_A_SCALE = 1,
    DP_FP8_GEMM_MASKED_B = 2,
    DP_FP8_GEMM_MASKED_B_SCALE = 3,
    DP_FP8_GEMM_MASKED_ROWS = 4,
    DP_FP8_GEMM_MASKED_DTYPE = 5,
    DP_FP8_GEMM_MASKED_OUT = 6,
    DP_FP8_GEMM_MASKED_ARG_COUNT = 7
};

/* matmul_grouped(a, b, group) -> out */
#define DP_MATMUL_GROUPED_NAME "matmul_grouped"
enum {
    DP_MATMUL_GROUPED_A = 0,
    DP_MATMUL_GROUPED_B = 1,
    DP_MATMUL_GROUPED_GROUP = 2,
    DP_MATMUL_GROUPED_OUT = 3,
    DP_MATMUL_GROUPED_ARG_COUNT = 4
};

/* matmul_grouped_wgrad(dout, a, group, dout_scale?, a_scale?; groups) -> db */
#define DP_MATMUL_GROUPED_WGRAD_NAME "matmul_grouped_wgrad"
enum {
    DP_MATMUL_GROUPED_WGRAD_DOUT = 0,
    DP_MATMUL_GROUPED_WGRAD_A = 1,
    DP_MATMUL_GROUPED_WGRAD_GROUP = 2,
    DP_MATMUL_GROUPED_WGRAD_DOUT_SCALE = 3,
    DP_MATMUL_GROUPED_WGRAD_A_SCALE = 4,
    DP_MATMUL_GROUPED_WGRAD_GROUPS = 5,
    DP_MATMUL_GROUPED_WGRAD_DB = 6,
    DP_MATMUL_GROUPED_WGRAD_ARG_COUNT = 7
};

/* moe_route(logits; k, renormalize=false) -> experts, weights */
#define DP_MOE_ROUTE_NAME "moe_route"
enum {
    DP_MOE_ROUTE_LOGITS = 0,
    DP_MOE_ROUTE_K = 1,
    DP_MOE_ROUTE_RENORMALIZE = 2,
    DP_MOE_ROUTE_EXPERTS = 3,
    DP_MOE_ROUTE_WEIGHTS = 4,
    DP_MOE_ROUTE_ARG_COUNT = 5
};

/* moe_route_bwd(dweights, logits, experts; renormalize=false) -> dlogits */
#define DP_MOE_ROUTE_BWD_NAME "moe_route_bwd"
enum {
    DP_MOE_ROUTE_BWD_DWEIGHTS = 0,
    DP_MOE_ROUTE_BWD_LOGITS = 1,
    DP_MOE_ROUTE_BWD_EXPERTS = 2,
    DP_MOE_ROUTE_BWD_RENORMALIZE = 3,
    DP_MOE_ROUTE_BWD_DLOGITS = 4,
    DP_MOE_ROUTE_BWD_ARG_COUNT = 5
};

/* moe_permute(x, experts, weights?; num_experts) -> out, group, rows, scale?, counts? */
#define DP_MOE_PERMUTE_NAME "moe_permute"
enum {
    DP_MOE_PERMUTE_X = 0,
    DP_MOE_PERMUTE_EXPERTS = 1,
    DP_MOE_PERMUTE_WEIGHTS = 2,
    DP_MOE_PERMUTE_NUM_EXPERTS = 3,
    DP_MOE_PERMUTE_OUT = 4,
    DP_MOE_PERMUTE_GROUP = 5,
    DP_MOE_PERMUTE_ROWS = 6,
    DP_MOE_PERMUTE_SCALE = 7,
    DP_MOE_PERMUTE_COUNTS = 8,
    DP_MOE_PERMUTE_ARG_COUNT = 9
};

/* moe_permute_bwd(dout, rows, dscale?) -> dx, dweights? */
#define DP_MOE_PERMUTE_BWD_NAME "moe_permute_bwd"
enum {
    DP_MOE_PERMUTE_BWD_DOUT = 0,
    DP_MOE_PERMUTE_BWD_ROWS = 1,
    DP_MOE_PERMUTE_BWD_DSCALE = 2,
    DP_MOE_PERMUTE_BWD_DX = 3,
    DP_MOE_PERMUTE_BWD_DWEIGHTS = 4,
    DP_MOE_PERMUTE_BWD_ARG_COUNT = 5
};

/* moe_unpermute(x, rows, weights?) -> out */
#define DP_MOE_UNPERMUTE_NAME "moe_unpermute"
enum {
    DP_MOE_UNPERMUTE_X = 0,
    DP_MOE_UNPERMUTE_ROWS = 1,
    DP_MOE_UNPERMUTE_WEIGHTS = 2,
    DP_MOE_UNPERMUTE_OUT = 3,
    DP_MOE_UNPERMUTE_ARG_COUNT = 4
};

/* moe_unpermute_bwd(dout, rows, x, weights?) -> dx, dweights? */
#define DP_MOE_UNPERMUTE_BWD_NAME "moe_unpermute_bwd"
enum {
    DP_MOE_UNPERMUTE_BWD_DOUT = 0,
    DP_MOE_UNPERMUTE_BWD_ROWS = 1,
    DP_MOE_UNPERMUTE_BWD_X = 2,
    DP_MOE_UNPERMUTE_BWD_WEIGHTS = 3,
    DP_MOE_UNPERMUTE_BWD_DX = 4,
    DP_MOE_UNPERMUTE_BWD_DWEIGHTS = 5,
    DP_MOE_UNPERMUTE_BWD_ARG_COUNT = 6
};

/* fused_swiglu_scale_fp8_quant(x, scale; pow2=false) -> q, q_scale */
#define DP_FUSED_SWIGLU_SCALE_FP8_QUANT_NAME "fused_swiglu_scale_fp8_quant"
enum {
    DP_FUSED_SWIGLU_SCALE_FP8_QUANT_X = 0,
    DP_FUSED_SWIGLU_SCALE_FP8_QUANT_SCALE = 1,
    DP_FUSED_SWIGLU_SCALE_FP8_QUANT_POW2 = 2,
    DP_FUSED_SWIGLU_SCALE_FP8_QUANT_Q = 3,
    DP_FUSED_SWIGLU_SCALE_FP8_QUANT_Q_SCALE = 4,
    DP_FUSED_SWIGLU_SCALE_FP8_QUANT_ARG_COUNT = 5
};

/* fused_moe(x, gate, w1, w2; k, renormalize=false) -> out */
#define DP_FUSED_MOE_NAME "fused_moe"
enum {
    DP_FUSED_MOE_X = 0,
    DP_FUSED_MOE_GATE = 1,
    DP_FUSED_MOE_W1 = 2,
    DP_FUSED_MOE_W2 = 3,
    DP_FUSED_MOE_K = 4,
    DP_FUSED_MOE_RENORMALIZE = 5,
    DP_FUSED_MOE_OUT = 6,
    DP_FUSED_MOE_ARG_COUNT = 7
};

/* speculate_verify(target_tokens, cu_seqlens, draft_tokens, end_tokens?, max_tokens?) -> accept_tokens, accept_num, stop_flags */
#define DP_SPECULATE_VERIFY_NAME "speculate_verify"
enum {
    DP_SPECULATE_VERIFY_TARGET_TOKENS = 0,
    DP_SPECULATE_VERIFY_CU_SEQLENS = 1,
    DP_SPECULATE_VERIFY_DRAFT_TOKENS = 2,
    DP_SPECULATE_VERIFY_END_TOKENS = 3,
    DP_SPECULATE_VERIFY_MAX_TOKENS = 4,
    DP_SPECULATE_VERIFY_ACCEPT_TOKENS = 5,
    DP_SPECULATE_VERIFY_ACCEPT_NUM = 6,
    DP_SPECULATE_VERIFY_STOP_FLAGS = 7,
    DP_SPECULATE_VERIFY_ARG_COUNT = 8
};

/* top_p_sampling(probs, p, u; top_k=0) -> ids */
#define DP_TOP_P_SAMPLING_NAME "top_p_sampling"
enum {
    DP_TOP_P_SAMPLING_PROBS = 0,
    DP_TOP_P_SAMPLING_P = 1,
    DP_TOP_P_SAMPLING_U = 2,
    DP_TOP_P_SAMPLING_TOP_K = 3,
    DP_TOP_P_SAMPLING_IDS = 4,
    DP_TOP_P_SAMPLING_ARG_COUNT = 5
};

/* weight_quant(w; bits, group=128) -> q, scale */
#define DP_WEIGHT_QUANT_NAME "weight_quant"
enum {
    DP_WEIGHT_QUANT_W = 0,
    DP_WEIGHT_QUANT_BITS = 1,
    DP_WEIGHT_QUANT_GROUP = 2,
    DP_WEIGHT_QUANT_Q = 3,
    DP_WEIGHT_QUANT_SCALE = 4,
    DP_WEIGHT_QUANT_ARG_COUNT = 5
};

/* weight_only_linear(x, q, scale, bias?; bits, group=128, activation=identity) -> out */
#define DP_WEIGHT_ONLY_LINEAR_NAME "weight_only_linear"
enum {
    DP_WEIGHT_ONLY_LINEAR_X = 0,
    DP_WEIGHT_ONLY_LINEAR_Q = 1,
    DP_WEIGHT_ONLY_LINEAR_SCALE = 2,
    DP_WEIGHT_ONLY_LINEAR_BIAS = 3,
    DP_WEIGHT_ONLY_LINEAR_BITS = 4,
    DP_WEIGHT_ONLY_LINEAR_GROUP = 5,
    DP_WEIGHT_ONLY_LINEAR_ACTIVATION = 6,
    DP_WEIGHT_ONLY_LINEAR_OUT = 7,
    DP_WEIGHT_ONLY_LINEAR_ARG_COUNT = 8
};

/* quantize_linear(x, scale, zero_point?; axis=1, block_size=0, dtype?, saturate=true) -> out */
#define DP_QUANTIZE_LINEAR_NAME "quantize_linear"
enum {
    DP_QUANTIZE_LINEAR_X = 0,
    DP_QUANTIZE_LINEAR_SCALE = 1,
    DP_QUANTIZE_LINEAR_ZERO_POINT = 2,
    DP_QUANTIZE_LINEAR_AXIS = 3,
    DP_QUANTIZE_LINEAR_BLOCK_SIZE = 4,
    DP_QUANTIZE_LINEAR_DTYPE = 5,
    DP_QUANTIZE_LINEAR_SATURATE = 6,
    DP_QUANTIZE_LINEAR_OUT = 7,
    DP_QUANTIZE_LINEAR_ARG_COUNT = 8
};

/* dequantize_linear(x, scale, zero_point?; axis=1, block_size=0, dtype?) -> out */
#define DP_DEQUANTIZE_LINEAR_NAME "dequantize_linear"
enum {
    DP_DEQUANTIZE_LINEAR_X = 0,
    DP_DEQUANTIZE_LINEAR_SCALE = 1,
    DP_DEQUANTIZE_LINEAR_ZERO_POINT = 2,
    DP_DEQUANTIZE_LINEAR_AXIS = 3,
    DP_DEQUANTIZE_LINEAR_BLOCK_SIZE = 4,
    DP_DEQUANTIZE_LINEAR_DTYPE = 5,
    DP_DEQUANTIZE_LINEAR_OUT = 6,
    DP_DEQUANTIZE_LINEAR_ARG_COUNT = 7
};

/* conv2d(x, weight, bias?; strides?, paddings?, dilations?, groups=1) -> out */
#define DP_CONV2D_NAME "conv2d"
enum {
    DP_CONV2D_X = 0,
    DP_CONV2D_WEIGHT = 1,
    DP_CONV2D_BIAS = 2,
    DP_CONV2D_STRIDES = 3,
    DP_CONV2D_PADDINGS = 4,
    DP_CONV2D_DILATIONS = 5,
    DP_CONV2D_GROUPS = 6,
    DP_CONV2D_OUT = 7,
    DP_CONV2D_ARG_COUNT = 8
};

/* fused_conv2d_add_act(x, weight, bias?, residual?; strides?, paddings?, dilations?, groups=1, activation=identity) -> out */
#define DP_FUSED_CONV2D_ADD_ACT_NAME "fused_conv2d_add_act"
enum {
    DP_FUSED_CONV2D_ADD_ACT_X = 0,
    DP_FUSED_CONV2D_ADD_ACT_WEIGHT = 1,
    DP_FUSED_CONV2D_ADD_ACT_BIAS = 2,
    DP_FUSED_CONV2D_ADD_ACT_RESIDUAL = 3,
    DP_FUSED_CONV2D_ADD_ACT_STRIDES = 4,
    DP_FUSED_CONV2D_ADD_ACT_PADDINGS = 5,
    DP_FUSED_CONV2D_ADD_ACT_DILATIONS = 6,
    DP_FUSED_CONV2D_ADD_ACT_GROUPS = 7,
    DP_FUSED_CONV2D_ADD_ACT_ACTIVATION = 8,
    DP_FUSED_CONV2D_ADD_ACT_OUT = 9,
    DP_FUSED_CONV2D_ADD_ACT_ARG_COUNT = 10
};

/* conv2d_bwd(dout, x, weight; strides?, paddings?, dilations?, groups=1) -> dx?, dweight?, dbias? */
#define DP_CONV2D_BWD_NAME "conv2d_bwd"
enum {
    DP_CONV2D_BWD_DOUT = 0,
    DP_CONV2D_BWD_X = 1,
    DP_CONV2D_BWD_WEIGHT = 2,
    DP_CONV2D_BWD_STRIDES = 3,
    DP_CONV2D_BWD_PADDINGS = 4,
    DP_CONV2D_BWD_DILATIONS = 5,
    DP_CONV2D_BWD_GROUPS = 6,
    DP_CONV2D_BWD_DX = 7,
    DP_CONV2D_BWD_DWEIGHT = 8,
    DP_CONV2D_BWD_DBIAS = 9,
    DP_CONV2D_BWD_ARG_COUNT = 10
};

/* conv_transpose(x, weight, bias?; strides?, paddings?, output_paddings?, dilations?, groups=1) -> out */
#define DP_CONV_TRANSPOSE_NAME "conv_transpose"
enum {
    DP_CONV_TRANSPOSE_X = 0,
    DP_CONV_TRANSPOSE_WEIGHT = 1,
    DP_CONV_TRANSPOSE_BIAS = 2,
    DP_CONV_TRANSPOSE_STRIDES = 3,
    DP_CONV_TRANSPOSE_PADDINGS = 4,
    DP_CONV_TRANSPOSE_OUTPUT_PADDINGS = 5,
    DP_CONV_TRANSPOSE_DILATIONS = 6,
    DP_CONV_TRANSPOSE_GROUPS = 7,
    DP_CONV_TRANSPOSE_OUT = 8,
    DP_CONV_TRANSPOSE_ARG_COUNT = 9
};

/* elementwise_chain(x1, x2?, x3?, x4?, x5?, x6?, x7?, x8?; program, encoding, dtype) -> out */
#define DP_ELEMENTWISE_CHAIN_NAME "elementwise_chain"
enum {
    DP_ELEMENTWISE_CHAIN_X1 = 0,
    DP_ELEMENTWISE_CHAIN_X2 = 1,
    DP_ELEMENTWISE_CHAIN_X3 = 2,
    DP_ELEMENTWISE_CHAIN_X4 = 3,
    DP_ELEMENTWISE_CHAIN_X5 = 4,
    DP_ELEMENTWISE_CHAIN_X6 = 5,
    DP_ELEMENTWISE_CHAIN_X7 = 6,
    DP_ELEMENTWISE_CHAIN_X8 = 7,
    DP_ELEMENTWISE_CHAIN_PROGRAM = 8,
    DP_ELEMENTWISE_CHAIN_ENCODING = 9,
    DP_ELEMENTWISE_CHAIN_DTYPE = 10,
    DP_ELEMENTWISE_CHAIN_OUT = 11,
    DP_ELEMENTWISE_CHAIN_ARG_COUNT = 12
};

/* max_pool2d(x; kernel, strides?, paddings?, dilations?, ceil_mode=false) -> out, indices? */
#define DP_MAX_POOL2D_NAME "max_pool2d"
enum {
    DP_MAX_POOL2D_X = 0,
    DP_MAX_POOL2D_KERNEL = 1,
    DP_MAX_POOL2D_STRIDES = 2,
    DP_MAX_POOL2D_PADDINGS = 3,
    DP_MAX_POOL2D_DILATIONS = 4,
    DP_MAX_POOL2D_CEIL_MODE = 5,
    DP_MAX_POOL2D_OUT = 6,
    DP_MAX_POOL2D_INDICES = 7,
    DP_MAX_POOL2D_ARG_COUNT = 8
};

/* max_pool2d_bwd(dout, x; kernel, strides?, paddings?, dilations?, ceil_mode=false) -> dx */
#define DP_MAX_POOL2D_BWD_NAME "max_pool2d_bwd"
enum {
    DP_MAX_POOL2D_BWD_DOUT = 0,
    DP_MAX_POOL2D_BWD_X = 1,
    DP_MAX_POOL2D_BWD_KERNEL = 2,
    DP_MAX_POOL2D_BWD_STRIDES = 3,
    DP_MAX_POOL2D_BWD_PADDINGS = 4,
    DP_MAX_POOL2D_BWD_DILATIONS = 5,
    DP_MAX_POOL2D_BWD_CEIL_MODE = 6,
    DP_MAX_POOL2D_BWD_DX = 7,
    DP_MAX_POOL2D_BWD_ARG_COUNT = 8
};

/* avg_pool2d(x; kernel, strides?, paddings?, ceil_mode=false, count_include_pad=true, divisor=0) -> out */
#define DP_AVG_POOL2D_NAME "avg_pool2d"
enum {
    DP_AVG_POOL2D_X = 0,
    DP_AVG_POOL2D_KERNEL = 1,
    DP_AVG_POOL2D_STRIDES = 2,
    DP_AVG_POOL2D_PADDINGS = 3,
    DP_AVG_POOL2D_CEIL_MODE = 4,
    DP_AVG_POOL2D_COUNT_INCLUDE_PAD = 5,
    DP_AVG_POOL2D_DIVISOR = 6,
    DP_AVG_POOL2D_OUT = 7,
    DP_AVG_POOL2D_ARG_COUNT = 8
};

/* avg_pool2d_bwd(dout; input_size, kernel, strides?, paddings?, ceil_mode=false, count_include_pad=true, divisor=0) -> dx */
#define DP_AVG_POOL2D_BWD_NAME "avg_pool2d_bwd"
enum {
    DP_AVG_POOL2D_BWD_DOUT = 0,
    DP_AVG_POOL2D_BWD_INPUT_SIZE = 1,
    DP_AVG_POOL2D_BWD_KERNEL = 2,
    DP_AVG_POOL2D_BWD_STRIDES = 3,
    DP_AVG_POOL2D_BWD_PADDINGS = 4,
    DP_AVG_POOL2D_BWD_CEIL_MODE = 5,
    DP_AVG_POOL2D_BWD_COUNT_INCLUDE_PAD = 6,
    DP_AVG_POOL2D_BWD_DIVISOR = 7,
    DP_AVG_POOL2D_BWD_DX = 8,
    DP_AVG_POOL2D_BWD_ARG_COUNT = 9
};

/* adaptive_avg_pool2d(x; size) -> out */
#define DP_ADAPTIVE_AVG_POOL2D_NAME "adaptive_avg_pool2d"
enum {
    DP_ADAPTIVE_AVG_POOL2D_X = 0,
    DP_ADAPTIVE_AVG_POOL2D_SIZE = 1,
    DP_ADAPTIVE_AVG_POOL2D_OUT = 2,
    DP_ADAPTIVE_AVG_POOL2D_ARG_COUNT = 3
};

/* adaptive_avg_pool2d_bwd(dout; input_size) -> dx */
#define DP_ADAPTIVE_AVG_POOL2D_BWD_NAME "adaptive_avg_pool2d_bwd"
enum {
    DP_ADAPTIVE_AVG_POOL2D_BWD_DOUT = 0,
    DP_ADAPTIVE_AVG_POOL2D_BWD_INPUT_SIZE = 1,
    DP_ADAPTIVE_AVG_POOL2D_BWD_DX = 2,
    DP_ADAPTIVE_AVG_POOL2D_BWD_ARG_COUNT = 3
};

/* adaptive_max_pool2d(x; size) -> out, indices? */
#define DP_ADAPTIVE_MAX_POOL2D_NAME "adaptive_max_pool2d"
enum {
    DP_ADAPTIVE_MAX_POOL2D_X = 0,
    DP_ADAPTIVE_MAX_POOL2D_SIZE = 1,
    DP_ADAPTIVE_MAX_POOL2D_OUT = 2,
    DP_ADAPTIVE_MAX_POOL2D_INDICES = 3,
    DP_ADAPTIVE_MAX_POOL2D_ARG_COUNT = 4
};

/* adaptive_max_pool2d_bwd(dout, x) -> dx */
#define DP_ADAPTIVE_MAX_POOL2D_BWD_NAME "adaptive_max_pool2d_bwd"
enum {
    DP_ADAPTIVE_MAX_POOL2D_BWD_DOUT = 0,
    DP_ADAPTIVE_MAX_POOL2D_BWD_X = 1,
    DP_ADAPTIVE_MAX_POOL2D_BWD_DX = 2,
    DP_ADAPTIVE_MAX_POOL2D_BWD_ARG_COUNT = 3
};

/* batch_norm(x, weight?, bias?, running_mean?, running_variance?; training=false, momentum=0.1, eps=1e-05, unbiased=true) -> out, mean?, variance?, new_running_mean?, new_running_variance? */
#define DP_BATCH_NORM_NAME "batch_norm"
enum {
    DP_BATCH_NORM_X = 0,
    DP_BATCH_NORM_WEIGHT = 1,
    DP_BATCH_NORM_BIAS = 2,
    DP_BATCH_NORM_RUNNING_MEAN = 3,
    DP_BATCH_NORM_RUNNING_VARIANCE = 4,
    DP_BATCH_NORM_TRAINING = 5,
    DP_BATCH_NORM_MOMENTUM = 6,
    DP_BATCH_NORM_EPS = 7,
    DP_BATCH_NORM_UNBIASED = 8,
    DP_BATCH_NORM_OUT = 9,
    DP_BATCH_NORM_MEAN = 10,
    DP_BATCH_NORM_VARIANCE = 11,
    DP_BATCH_NORM_NEW_RUNNING_MEAN = 12,
    DP_BATCH_NORM_NEW_RUNNING_VARIANCE = 13,
    DP_BATCH_NORM_ARG_COUNT = 14
};

/* batch_norm_bwd(dout, x, weight?, mean, variance; training=false, eps=1e-05) -> dx?, dweight?, dbias? */
#define DP_BATCH_NORM_BWD_NAME "batch_norm_bwd"
enum {
    DP_BATCH_NORM_BWD_DOUT = 0,
    DP_BATCH_NORM_BWD_X = 1,
    DP_BATCH_NORM_BWD_WEIGHT = 2,
    DP_BATCH_NORM_BWD_MEAN = 3,
    DP_BATCH_NORM_BWD_VARIANCE = 4,
    DP_BATCH_NORM_BWD_TRAINING = 5,
    DP_BATCH_NORM_BWD_EPS = 6,
    DP_BATCH_NORM_BWD_DX = 7,
    DP_BATCH_NORM_BWD_DWEIGHT = 8,
    DP_BATCH_NORM_BWD_DBIAS = 9,
    DP_BATCH_NORM_BWD_ARG_COUNT = 10
};

/* interpolate(x; size, mode=nearest, align_corners=false, scale_d=0, scale_h=0, scale_w=0) -> out */
#define DP_INTERPOLATE_NAME "interpolate"
enum {
    DP_INTERPOLATE_X = 0,
    DP_INTERPOLATE_SIZE = 1,
    DP_INTERPOLATE_MODE = 2,
    DP_INTERPOLATE_ALIGN_CORNERS = 3,
    DP_INTERPOLATE_SCALE_D = 4,
    DP_INTERPOLATE_SCALE_H = 5,
    DP_INTERPOLATE_SCALE_W = 6,
    DP_INTERPOLATE_OUT = 7,
    DP_INTERPOLATE_ARG_COUNT = 8
};
/* The choices of `mode`. */
enum {
    DP_INTERPOLATE_NEAREST = 0,
    DP_INTERPOLATE_NEAREST_EXACT = 1,
    DP_INTERPOLATE_LINEAR = 2,
    DP_INTERPOLATE_CUBIC = 3
};

/* pad(x; paddings, mode=constant, value=0) -> out */
#define DP_PAD_NAME "pad"
enum {
    DP_PAD_X = 0,
    DP_PAD_PADDINGS = 1,
    DP_PAD_MODE = 2,
    DP_PAD_VALUE = 3,
    DP_PAD_OUT = 4,
    DP_PAD_ARG_COUNT = 5
};
/* The choices of `mode`. */
enum {
    DP_PAD_CONSTANT = 0,
    DP_PAD_REFLECT = 1,
    DP_PAD_REPLICATE = 2,
    DP_PAD_CIRCULAR = 3
};

/* nms(boxes, scores, categories?; threshold) -> indices, count */
#define DP_NMS_NAME "nms"
enum {
    DP_NMS_BOXES = 0,
    DP_NMS_SCORES = 1,
    DP_NMS_CATEGORIES = 2,
    DP_NMS_THRESHOLD = 3,
    DP_NMS_INDICES = 4,
    DP_NMS_COUNT = 5,
    DP_NMS_ARG_COUNT = 6
};

/* addcmul(x, y, z; alpha=1) -> out */
#define DP_ADDCMUL_NAME "addcmul"
enum {
    DP_ADDCMUL_X = 0,
    DP_ADDCMUL_Y = 1,
    DP_ADDCMUL_Z = 2,
    DP_ADDCMUL_ALPHA = 3,
    DP_ADDCMUL_OUT = 4,
    DP_ADDCMUL_ARG_COUNT = 5
};

/* addcdiv(x, y, z; alpha=1) -> out */
#define DP_ADDCDIV_NAME "addcdiv"
enum {
    DP_ADDCDIV_X = 0,
    DP_ADDCDIV_Y = 1,
    DP_ADDCDIV_Z = 2,
    DP_ADDCDIV_ALPHA = 3,
    DP_ADDCDIV_OUT = 4,
    DP_ADDCDIV_ARG_COUNT = 5
};

/* lerp(x, y, weight) -> out */
#define DP_LERP_NAME "lerp"
enum {
    DP_LERP_X = 0,
    DP_LERP_Y = 1,
    DP_LERP_WEIGHT = 2,
    DP_LERP_OUT = 3,
    DP_LERP_ARG_COUNT = 4
};

#endif
