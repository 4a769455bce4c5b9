/* The gradients of layer_norm and rms_norm. The second is the first about a mean of 0. */
#include "define.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct gradient {
    const dp_tensor *dout;
    const dp_tensor *x;
    const dp_tensor *mean; /* NULL, together with variance, for rms_norm */
    const dp_tensor *variance;
    const dp_tensor *weight;
    double eps;
    int32_t axis;
    /* The results, or with `bounding` their tolerances. */
    const dp_tensor *dx;
    const dp_tensor *dweight;
    const dp_tensor *dbias;
    bool bounding;
} gradient;

static double inverse_spread(const gradient *of, int64_t row, int64_t length)
{
    if (of->variance)
        return 1 / sqrt(dp_get(of->variance, row) + of->eps);
    double squares = 0;
    for (int64_t i = row * length; i < (row + 1) * length; i++)
        squares += dp_get(of->x, i) * dp_get(of->x, i);
    return 1 / sqrt(squares / (double)length + of->eps);
}

/* A tolerance is the same formula over magnitudes, times the share by which each term may err. */
static double signed_unless_bounding(const gradient *of, double value)
{
    return of->bounding ? fabs(value) : value;
}

/* The relative error of a normalised x, which in rms_norm includes that of a sum. */
static double normal_error(const gradient *of, int64_t length)
{
    return 6 * F32_ROUNDING + (of->variance ? 0 : dp_sum_error(length) / 2);
}

/* Writes a row of dx, and adds the row's terms to the two sums of each column. */
static void differentiate_row(const gradient *of, int64_t row, int64_t length, double (*columns)[2])
{
    const int64_t first = row * length;
    const double mean = dp_get_or(of->mean, row, 0);
    const double scale = inverse_spread(of, row, length);
    double sum = 0;
    double projection = 0;
    for (int64_t i = 0; i < length; i++) {
        const double normal = signed_unless_bounding(of, (dp_get(of->x, first + i) - mean) * scale);
        const double dout = signed_unless_bounding(of, dp_get(of->dout, first + i));
        const double weighted = signed_unless_bounding(of, dout * dp_get_or(of->weight, i, 1));
        sum += of->mean ? weighted : 0;
        projection += weighted * normal;
        columns[i][0] += dout * normal;
        columns[i][1] += dout;
    }
    const double share = normal_error(of, length);
    for (int64_t i = 0; i < length; i++) {
        const double normal = signed_unless_bounding(of, (dp_get(of->x, first + i) - mean) * scale);
        const double weighted = dp_get(of->dout, first + i) * dp_get_or(of->weight, i, 1);
        const double shared = (sum + normal * projection) / (double)length;
        const double error = fabs(weighted) * share + shared * (dp_sum_error(length) + 3 * share);
        dp_set(of->dx, first + i, scale * (of->bounding ? error : weighted - shared));
    }
}

static dp_status differentiate(gradient of)
{
    const int64_t rows = dp_count_axes(of.x, 0, of.axis);
    const int64_t length = dp_count_axes(of.x, of.axis, of.x->rank);
    double(*columns)[2] = calloc((size_t)length + 1, sizeof *columns);
    if (!columns)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for %" PRId64 " sums", 2 * length);
    for (int64_t row = 0; row < rows; row++)
        differentiate_row(&of, row, length, columns);
    const double weight_share = of.bounding ? dp_sum_error(rows) + normal_error(&of, length) : 1;
    const double bias_share = of.bounding ? dp_sum_error(rows) : 1;
    for (int64_t i = 0; i < length; i++) {
        dp_set(of.dweight, i, columns[i][0] * weight_share);
        dp_set(of.dbias, i, columns[i][1] * bias_share);
    }
    free(columns);
    return DP_OK;
}

enum { DOUT, X, MEAN, VARIANCE, WEIGHT, EPS, AXIS, DX, DWEIGHT, DBIAS };

static const dp_arg_def layer_args[] = {
    [DOUT] = INPUT("dout", "as x"),
    [X] = INPUT("x", "rank 1 or more"),
    [MEAN] = INPUT("mean", "f32, x.shape[:axis], from `layer_norm`"),
    [VARIANCE] = INPUT("variance", "as mean"),
    [WEIGHT] = OPTIONAL_INPUT("weight", "x.shape[axis:], in x's dtype or f32"),
    [EPS] = FLOAT_OPTION("eps", 1e-5, "not negative"),
    [AXIS] = INT_OPTION("axis", -1, "the first axis that is normalised"),
    [DX] = OUTPUT("dx", "as x", .may_alias = BIT(DOUT)),
    [DWEIGHT] = OPTIONAL_OUTPUT("dweight", "x.shape[axis:], in weight's dtype, or else x's"),
    [DBIAS] = OPTIONAL_OUTPUT("dbias", "as dweight"),
};

static dp_status layer_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_tensor *mean = args[MEAN].as.tensor;
    const dp_tensor *weight = args[WEIGHT].as.tensor;
    if (!dp_expect_axis(args[AXIS].as.integer, x))
        return DP_ERROR_INVALID_ARGUMENT;
    const int32_t axis = dp_axis_index(args[AXIS].as.integer, x);
    outputs[DX] = dp_shaped_like(x, x->dtype);
    outputs[DWEIGHT] = outputs[DBIAS] =
        dp_tensor_make(NULL, weight ? weight->dtype : x->dtype, x->rank - axis, x->shape + axis);
    return dp_verdict(
        dp_expect_like("dout", args[DOUT].as.tensor, "x", x) &&
        dp_expect_dtype("mean", mean, DP_F32, DP_F32) &&
        dp_expect_shape("mean", mean, axis, x->shape, "the axes of x that are not normalised") &&
        dp_expect_like("variance", args[VARIANCE].as.tensor, "mean", mean) &&
        dp_expect_dtype("weight", weight, x->dtype, DP_F32) &&
        dp_expect_shape("weight", weight, x->rank - axis, x->shape + axis,
                        "the axes of x that are normalised") &&
        dp_expect_epsilon(args[EPS].as.real));
}

/* Where result `index` goes: to its tensor, or to its bound if there are `bounds`. */
static const dp_tensor *target(const dp_value *args, const dp_tensor *bounds, uint32_t index)
{
    return bounds && args[index].as.tensor ? &bounds[index] : args[index].as.tensor;
}

static gradient layer_gradient(const dp_value *args, const dp_tensor *bounds)
{
    return (gradient){.dout = args[DOUT].as.tensor,
                      .x = args[X].as.tensor,
                      .mean = args[MEAN].as.tensor,
                      .variance = args[VARIANCE].as.tensor,
                      .weight = args[WEIGHT].as.tensor,
                      .eps = args[EPS].as.real,
                      .axis = dp_axis_index(args[AXIS].as.integer, args[X].as.tensor),
                      .dx = target(args, bounds, DX),
                      .dweight = target(args, bounds, DWEIGHT),
                      .dbias = target(args, bounds, DBIAS),
                      .bounding = bounds != NULL};
}

static dp_status layer_reference(const dp_call *call)
{
    return differentiate(layer_gradient(call->args, NULL));
}

static dp_status layer_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    return differentiate(layer_gradient(args, bounds));
}

#define LAYER(shape, rows)                                                                         \
    "dout=" shape " x=" shape " mean=f32" rows ":normal(0,0.2) variance=f32" rows ":uniform(0.5,"  \
    "2) "

static const dp_op_case layer_cases[] = {
    CASE("small", LAYER("[5,67]", "[5]") "weight=[67] dweight dbias"),
    CASE("bare", LAYER("[3,256]", "[3]")),
    CASE("weight_only", LAYER("[13,128]", "[13]") "weight=[128] dweight"),
    CASE("bias_only", LAYER("[2,3,64]", "[2,3]") "eps=0.1 dbias"),
    CASE("f32_parameters", LAYER("[3,520]", "[3]") "weight=f32[520] dweight dbias"),
    CASE("two_axes", LAYER("[3,5,24]", "[3]") "weight=[5,24] axis=1 dweight dbias"),
    CASE("all_axes", LAYER("[3,4,5]", "[]") "weight=[3,4,5] axis=-3 dweight"),
    CASE("length_1", LAYER("[7,1]", "[7]") "weight=[1] dweight dbias"),
    CASE("many_rows", LAYER("[2100,24]", "[2100]") "weight=[24] dweight dbias @dtypes(bf16)"),
    CASE("wide", LAYER("[5,5120]", "[5]") "weight=[5120] dweight dbias @dtypes(f32,bf16)"),
    CASE("long", LAYER("[3,17000]", "[3]") "weight=[17000] dweight dbias @dtypes(f16)"),
    CASE("large_mean", "dout=[4,256] x=[4,256]:normal(10000,1) mean=f32[4]:normal(10000,0.1) "
                       "variance=f32[4]:uniform(0.5,2) dweight @dtypes(f32)"),
    CASE("no_rows", LAYER("[0,8]", "[0]") "weight=[8] dweight:expect(0) dbias:expect(0)"),
    CASE("no_columns", LAYER("[3,0]", "[3]") "dweight"),
    BENCHMARK("bandwidth", LAYER("[{16384},4096]", "[{16384}]") "weight=[4096] dweight dbias"),
};

const dp_op_def dp_def_layer_norm_bwd = {
    OPERATOR(layer_norm_bwd, layer_args),
    .doc = "The gradients of `layer_norm`. With r = 1/√(variance + eps), n = (x − mean)·r and "
           "g = dout·weight: dx = r·(g − mean(g) − n·mean(g·n)) in each row, and dweight = "
           "Σ dout·n and dbias = Σ dout over the rows.",
    .dtype_arg = X,
    .dtypes = dp_float_dtypes,
    .infer = layer_infer,
    .reference = layer_reference,
    .compose = dp_compose_layer_norm_bwd,
    .tolerance = layer_tolerance,
    CASES(layer_cases),
};

enum { RMS_DOUT, RMS_X, RMS_WEIGHT, RMS_EPS, RMS_DX, RMS_DWEIGHT };

static const dp_arg_def rms_args[] = {
    [RMS_DOUT] = INPUT("dout", "as x"),
    [RMS_X] = INPUT("x", "[..., N]"),
    [RMS_WEIGHT] = OPTIONAL_INPUT("weight", "[N]"),
    [RMS_EPS] = FLOAT_OPTION("eps", 1e-6, "not negative"),
    [RMS_DX] = OUTPUT("dx", "as x", .may_alias = BIT(RMS_DOUT)),
    [RMS_DWEIGHT] = OPTIONAL_OUTPUT("dweight", "[N]"),
};

static dp_status rms_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[RMS_X].as.tensor;
    if (!dp_expect_rank("x", x, 1, DP_MAX_RANK))
        return DP_ERROR_INVALID_ARGUMENT;
    outputs[RMS_DX] = dp_shaped_like(x, x->dtype);
    outputs[RMS_DWEIGHT] = dp_tensor_make(NULL, x->dtype, SHAPE(dp_last_length(x)));
    return dp_verdict(dp_expect_like("dout", args[RMS_DOUT].as.tensor, "x", x) &&
                      dp_expect_row_of_x("weight", args[RMS_WEIGHT].as.tensor, x) &&
                      dp_expect_epsilon(args[RMS_EPS].as.real));
}

static gradient rms_gradient(const dp_value *args, const dp_tensor *bounds)
{
    return (gradient){.dout = args[RMS_DOUT].as.tensor,
                      .x = args[RMS_X].as.tensor,
                      .weight = args[RMS_WEIGHT].as.tensor,
                      .eps = args[RMS_EPS].as.real,
                      .axis = args[RMS_X].as.tensor->rank - 1,
                      .dx = target(args, bounds, RMS_DX),
                      .dweight = target(args, bounds, RMS_DWEIGHT),
                      .bounding = bounds != NULL};
}

static dp_status rms_reference(const dp_call *call)
{
    return differentiate(rms_gradient(call->args, NULL));
}

static dp_status rms_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    return differentiate(rms_gradient(args, bounds));
}

static const dp_op_case rms_cases[] = {
    CASE("small", "dout=[5,67] x=[5,67] weight=[67] dweight"),
    CASE("bare", "dout=[2,3,192] x=[2,3,192] eps=0.1"),
    CASE("frozen_weight", "dout=[13,128] x=[13,128] weight=[128]"),
    CASE("unit_weight", "dout=[3,520] x=[3,520] dweight"),
    CASE("length_1", "dout=[7,1] x=[7,1] weight=[1] dweight"),
    CASE("many_rows", "dout=[2100,24] x=[2100,24] weight=[24] dweight @dtypes(bf16)"),
    CASE("wide", "dout=[5,4096] x=[5,4096] weight=[4096] dweight @dtypes(f32,bf16)"),
    CASE("long", "dout=[3,17001] x=[3,17001] weight=[17001] dweight @dtypes(f16)"),
    CASE("large_values", "dout=[3,256]:normal(0,100) x=[3,256]:uniform(-6e4,6e4) dweight"),
    CASE("zeros", "dout=[2,16]:values(1) x=[2,16]:values(0) eps=0.25 dx:expect(2)"),
    CASE("no_rows", "dout=[0,8] x=[0,8] weight=[8] dweight:expect(0)"),
    CASE("no_columns", "dout=[3,0] x=[3,0] dweight"),
    BENCHMARK("bandwidth", "dout=[{16384},4096] x=[{16384},4096] weight=[4096] dweight"),
};

const dp_op_def dp_def_rms_norm_bwd = {
    OPERATOR(rms_norm_bwd, rms_args),
    .doc = "The gradients of `rms_norm`. With r = 1/√(mean(x²) + eps), n = x·r and g = "
           "dout·weight: dx = r·(g − n·mean(g·n)) in each row, and dweight = Σ dout·n over the "
           "rows.",
    .dtype_arg = RMS_X,
    .dtypes = dp_float_dtypes,
    .infer = rms_infer,
    .reference = rms_reference,
    .compose = dp_compose_rms_norm_bwd,
    .tolerance = rms_tolerance,
    CASES(rms_cases),
};
