/* cross_entropy and its gradient. */
#include "define.h"
#include "log_softmax.h"

enum { MEAN, SUM, NONE };

static const char *const reductions[] = {"mean", "sum", "none", NULL};

/* The four arguments that both operators have, in this order, starting at `weight`. */
enum { AT_WEIGHT, AT_IGNORE_INDEX, AT_LABEL_SMOOTHING, AT_REDUCTION };

#define SHARED_ARGS                                                                                \
    OPTIONAL_INPUT("weight", "[C], in x's dtype or f32; 1 if left out"),                           \
        INT_OPTION("ignore_index", -100, "rows with this target count for nothing"),               \
        FLOAT_OPTION("label_smoothing", 0, "s, from 0 to 1"),                                      \
        CHOICE_OPTION("reduction", "reduction", reductions, "what becomes of the rows' losses")

typedef struct loss {
    const dp_tensor *x;
    const dp_tensor *target;
    const dp_tensor *weight;
    int64_t ignore_index;
    double smoothing;
    int64_t reduction;
} loss;

static loss describe(const dp_value *x, const dp_value *target, const dp_value *shared)
{
    return (loss){x->as.tensor,
                  target->as.tensor,
                  shared[AT_WEIGHT].as.tensor,
                  shared[AT_IGNORE_INDEX].as.integer,
                  shared[AT_LABEL_SMOOTHING].as.real,
                  shared[AT_REDUCTION].as.integer};
}

static bool check(const loss *of)
{
    const dp_tensor *x = of->x;
    return dp_expect_rank("x", x, 2, 2) &&
           (x->shape[1] > 0 || dp_refuse("x has shape %s, but needs at least one class",
                                         dp_shape_format(x->rank, x->shape).text)) &&
           dp_expect_dtype("target", of->target, DP_I32, DP_I64) &&
           dp_expect_shape("target", of->target, SHAPE(x->shape[0]), "a class for each row of x") &&
           dp_expect_dtype("weight", of->weight, x->dtype, DP_F32) &&
           dp_expect_shape("weight", of->weight, SHAPE(x->shape[1]), "one for each column of x") &&
           ((of->smoothing >= 0 && of->smoothing <= 1) ||
            dp_refuse("label_smoothing is %g, but must be from 0 to 1", of->smoothing));
}

/* The row's class, or -1 if it is ignored or out of range. */
static int64_t class_of(const loss *of, int64_t row)
{
    const int64_t target = dp_get_int(of->target, row);
    return target != of->ignore_index && target >= 0 && target < of->x->shape[1] ? target : -1;
}

static void report_bad_targets(const dp_call *call, const loss *of)
{
    for (int64_t row = 0; row < of->x->shape[0]; row++)
        if (class_of(of, row) < 0 && dp_get_int(of->target, row) != of->ignore_index)
            dp_call_fault(call, DP_FAULT_INDEX);
}

static double divisor(const loss *of)
{
    double total = 0;
    for (int64_t row = 0; row < of->x->shape[0]; row++)
        if (class_of(of, row) >= 0)
            total += dp_get_or(of->weight, class_of(of, row), 1);
    return of->reduction == MEAN ? total : 1;
}

/* The weighted probability that the smoothed label gives to a class. */
static double label(const loss *of, int64_t target, int64_t column)
{
    const double share =
        (column == target ? 1 - of->smoothing : 0) + of->smoothing / (double)of->x->shape[1];
    return share * dp_get_or(of->weight, column, 1);
}

/* Without smoothing other classes take no part, so that a logit of -inf does no harm. */
static bool takes_part(const loss *of, int64_t target, int64_t column)
{
    return target >= 0 && (column == target || of->smoothing > 0);
}

/* The relative error of summing a row's labels, or terms made with them. */
static double label_error(const loss *of)
{
    return dp_sum_error(of->smoothing > 0 ? of->x->shape[1] : 1);
}

enum { X, TARGET, WEIGHT, IGNORE_INDEX, LABEL_SMOOTHING, REDUCTION, OUT, LSE };

static const dp_arg_def forward_args[] = {
    [X] = INPUT("x", "[N, C]: logits, with C at least 1"),
    [TARGET] = INPUT("target", "i32 or i64 [N]: each row's class"),
    [WEIGHT] = SHARED_ARGS,
    [OUT] = OUTPUT("out", "rank 0, or [N] if `reduction` is none"),
    [LSE] = OPTIONAL_OUTPUT("lse", "f32 [N]: log Σ exp(x) of every row, for the gradient"),
};

static dp_status forward_infer(const dp_value *args, dp_tensor *outputs)
{
    const loss of = describe(&args[X], &args[TARGET], &args[WEIGHT]);
    if (!check(&of))
        return DP_ERROR_INVALID_ARGUMENT;
    outputs[OUT] = dp_tensor_make(NULL, of.x->dtype, of.reduction == NONE, of.x->shape);
    outputs[LSE] = dp_tensor_make(NULL, DP_F32, 1, of.x->shape);
    return DP_OK;
}

/* Writes the results, or with `bounding` their tolerances. */
static void add_losses(const loss *of, const dp_tensor *out, const dp_tensor *lse, bool bounding)
{
    const int64_t rows = of->x->shape[0];
    const double share = label_error(of) + (of->reduction == NONE ? 0 : 2 * dp_sum_error(rows));
    double total = 0;
    for (int64_t row = 0; row < rows; row++) {
        const dp_tensor logits = dp_view_row(of->x, row);
        const dp_normaliser by = dp_normaliser_of(&logits);
        const int64_t target = class_of(of, row);
        double sum = 0;
        for (int64_t column = 0; column < logits.shape[0]; column++) {
            if (!takes_part(of, target, column))
                continue;
            const double logit = dp_get(&logits, column);
            const double surprise = by.largest - logit + by.log_sum;
            const double error = by.error + share * surprise +
                                 (of->smoothing > 0 ? label_error(of) * fabs(logit) : 0);
            sum += label(of, target, column) * (bounding ? error : surprise);
        }
        total += sum;
        dp_set(of->reduction == NONE ? out : NULL, row, sum);
        dp_set(lse, row, bounding ? by.error : by.largest + by.log_sum);
    }
    dp_set(of->reduction == NONE ? NULL : out, 0, total / divisor(of));
}

static dp_status forward_reference(const dp_call *call)
{
    const loss of = describe(&call->args[X], &call->args[TARGET], &call->args[WEIGHT]);
    report_bad_targets(call, &of);
    add_losses(&of, dp_call_tensor(call, OUT), dp_call_tensor(call, LSE), false);
    return DP_OK;
}

static dp_status forward_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    const loss of = describe(&args[X], &args[TARGET], &args[WEIGHT]);
    add_losses(&of, &bounds[OUT], args[LSE].as.tensor ? &bounds[LSE] : NULL, true);
    return DP_OK;
}

static const dp_op_case forward_cases[] = {
    CASE("small", "x=[5,67]:normal(0,3) target=i64[5]:integers(0,66) lse"),
    CASE("each_row", "x=[9,128] target=i32[9]:integers(0,127):put(2,4,-100) reduction=none lse"),
    CASE("weighted", "x=[40,10] target=i32[40]:integers(0,9) weight=[10]:uniform(0.1,2) "
                     "ignore_index=3"),
    CASE("smoothed", "x=[6,264] target=i64[6]:integers(0,263) label_smoothing=0.1 reduction=sum"),
    CASE("smoothed_weighted", "x=[7,131] target=i64[7]:integers(0,130):put(6,7,-100) "
                              "weight=f32[131]:uniform(0.1,2):no_infinity label_smoothing=0.2"),
    CASE("one_class", "x=[3,1] target=i32[3]:values(0) out:expect(0)"),
    CASE("many_rows", "x=[9000,3] target=i32[9000]:integers(0,2) lse @dtypes(bf16)"),
    CASE("vocabulary", "x=[2,33001]:normal(0,3) target=i32[2]:values(33000,0) lse @dtypes(f16)"),
    CASE("large_logits", "x=[4,259]:normal(1000,8) target=i32[4]:integers(0,258) lse"),
    CASE("masked", "x=[2,700]:put(0,650,-inf) target=i32[2]:values(699,0) reduction=none"),
    CASE("all_ignored", "x=[3,8] target=i64[3]:values(-100) out:expect(nan)"),
    CASE("no_rows", "x=[0,8] target=i64[0] out:expect(nan) lse"),
    CASE("no_rows_summed", "x=[0,8] target=i64[0] reduction=sum out:expect(0)"),
    CASE("known", "x=[1,4]:values(2) target=i32[1]:values(3) out:expect(1.386294)"),
    CASE("target_too_large", "x=[3,8] target=i32[3]:values(0,8,1) @fault(index)"),
    CASE("target_negative", "x=[3,8] target=i32[3]:values(0,1,-1) weight=[8] @fault(index)"),
    CASE("target_past_2_32", "x=[1,8] target=i64[1]:values(4294967297) @fault(index)"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "x=[3,32768] target=i32[3]:integers(0,32767) reduction=none @rows(65600) "
                 "@dtypes(bf16)"),
    BENCHMARK("vocabulary_32k", "x=[{4096},32768] target=i64[{4096}]:integers(0,32767) lse"),
};

const dp_op_def dp_def_cross_entropy = {
    OPERATOR(cross_entropy, forward_args),
    .doc = "The loss of a row with target t is Σ q·(lse − x), where q is weight·s/C for every "
           "class, and weight·(1 − s) more for class t. The mean divides the sum of the losses by "
           "that of weight[t], and is NaN if no row counts. Any target outside 0 to C − 1 but "
           "`ignore_index` is an index fault. lse is NaN where `softmax` gives NaN.",
    .dtypes = dp_float_dtypes,
    .infer = forward_infer,
    .reference = forward_reference,
    .compose = dp_compose_cross_entropy,
    .tolerance = forward_tolerance,
    CASES(forward_cases),
};

enum { BWD_DOUT, BWD_X, BWD_TARGET, BWD_LSE, BWD_WEIGHT, BWD_DX = BWD_WEIGHT + AT_REDUCTION + 1 };

static const dp_arg_def backward_args[] = {
    [BWD_DOUT] = INPUT("dout", "rank 0, or [N] if `reduction` is none"),
    [BWD_X] = INPUT("x", "[N, C]"),
    [BWD_TARGET] = INPUT("target", "i32 or i64 [N]"),
    [BWD_LSE] = INPUT("lse", "f32 [N], from `cross_entropy`"),
    [BWD_WEIGHT] = SHARED_ARGS,
    [BWD_DX] = OUTPUT("dx", "as x", .may_alias = BIT(BWD_X)),
};

static dp_status backward_infer(const dp_value *args, dp_tensor *outputs)
{
    const loss of = describe(&args[BWD_X], &args[BWD_TARGET], &args[BWD_WEIGHT]);
    const dp_tensor *dout = args[BWD_DOUT].as.tensor;
    const dp_tensor *lse = args[BWD_LSE].as.tensor;
    outputs[BWD_DX] = dp_shaped_like(of.x, of.x->dtype);
    return dp_verdict(
        check(&of) && dp_expect_same_dtype("dout", dout, "x", of.x) &&
        dp_expect_shape("dout", dout, of.reduction == NONE, of.x->shape, "that of the loss") &&
        dp_expect_dtype("lse", lse, DP_F32, DP_F32) &&
        dp_expect_shape("lse", lse, 1, of.x->shape, "one for each row of x"));
}

/* Writes dx, or with `bounding` its tolerance. */
static void differentiate(const dp_value *args, const dp_tensor *dx, bool bounding)
{
    const loss of = describe(&args[BWD_X], &args[BWD_TARGET], &args[BWD_WEIGHT]);
    const int64_t classes = of.x->shape[1];
    const double count = divisor(&of);
    const double share = label_error(&of) + dp_sum_error(of.reduction == MEAN ? of.x->shape[0] : 1);
    for (int64_t row = 0; row < of.x->shape[0]; row++) {
        const int64_t target = class_of(&of, row);
        const double lse = dp_get(args[BWD_LSE].as.tensor, row);
        const double scale =
            dp_get(args[BWD_DOUT].as.tensor, of.reduction == NONE ? row : 0) / count;
        double mass = 0;
        for (int64_t column = 0; column < classes; column++)
            mass += takes_part(&of, target, column) ? label(&of, target, column) : 0;
        for (int64_t column = 0; column < classes; column++) {
            const double logit = dp_get(of.x, row * classes + column);
            const double predicted = mass * exp(logit - lse);
            const double wanted = takes_part(&of, target, column) ? label(&of, target, column) : 0;
            const double exponent = isfinite(logit - lse) ? fabs(logit) + fabs(lse) : 0;
            const double error = predicted * (dp_exp_error(exponent) + share) + wanted * share;
            const double value = bounding ? fabs(scale * error) : scale * (predicted - wanted);
            dp_set(dx, row * classes + column, target < 0 ? 0 : value);
        }
    }
}

static dp_status backward_reference(const dp_call *call)
{
    const loss of = describe(&call->args[BWD_X], &call->args[BWD_TARGET], &call->args[BWD_WEIGHT]);
    report_bad_targets(call, &of);
    differentiate(call->args, dp_call_tensor(call, BWD_DX), false);
    return DP_OK;
}

static dp_status backward_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    differentiate(args, &bounds[BWD_DX], true);
    return DP_OK;
}

#define LSE_OF(rows) " lse=f32[" rows "]:uniform(4,6)"

static const dp_op_case backward_cases[] = {
    CASE("small", "dout=[] x=[5,67] target=i64[5]:integers(0,66)" LSE_OF("5")),
    CASE("each_row", "dout=[9] x=[9,128] target=i32[9]:integers(0,127):put(2,4,-100) "
                     "reduction=none" LSE_OF("9")),
    CASE("weighted", "dout=[] x=[40,10] target=i32[40]:integers(0,9) weight=[10]:uniform(0.1,2) "
                     "ignore_index=3" LSE_OF("40")),
    CASE("smoothed", "dout=[] x=[6,264] target=i64[6]:integers(0,263) label_smoothing=0.1 "
                     "reduction=sum" LSE_OF("6")),
    CASE("smoothed_weighted",
         "dout=[] x=[7,131] target=i64[7]:integers(0,130):put(6,7,-100) "
         "weight=f32[131]:uniform(0.1,2):no_infinity label_smoothing=0.2" LSE_OF("7")),
    CASE("many_rows",
         "dout=[] x=[9000,3] target=i32[9000]:integers(0,2) @dtypes(bf16)" LSE_OF("9000")),
    CASE("vocabulary",
         "dout=[] x=[2,33001] target=i32[2]:values(33000,0) @dtypes(f16)" LSE_OF("2")),
    CASE("masked", "dout=[] x=[2,700]:put(0,650,-inf) target=i32[2]:values(699,0)" LSE_OF("2")),
    CASE("all_ignored", "dout=[] x=[3,8] target=i64[3]:values(-100) dx:expect(0)" LSE_OF("3")),
    CASE("no_rows", "dout=[] x=[0,8] target=i64[0]" LSE_OF("0")),
    CASE("known", "dout=[]:values(1) x=[1,2]:values(0) target=i32[1]:values(1) "
                  "lse=f32[1]:values(0.69314718) dx:expect(0.5,-0.5)"),
    CASE("target_too_large",
         "dout=[] x=[3,8] target=i32[3]:values(0,8,1) @fault(index)" LSE_OF("3")),
    CASE("target_negative",
         "dout=[] x=[3,8] target=i64[3]:values(0,1,-1) weight=[8] @fault(index)" LSE_OF("3")),
    BENCHMARK("vocabulary_32k",
              "dout=[] x=[{4096},32768] target=i64[{4096}]:integers(0,32767)" LSE_OF("{4096}")),
};

const dp_op_def dp_def_cross_entropy_bwd = {
    OPERATOR(cross_entropy_bwd, backward_args),
    .doc = "The gradient of `cross_entropy`: dx = dout·(exp(x − lse)·Σ q − q), divided as the mean "
           "was. An ignored row gets 0.",
    .dtype_arg = BWD_X,
    .dtypes = dp_float_dtypes,
    .infer = backward_infer,
    .reference = backward_reference,
    .compose = dp_compose_cross_entropy_bwd,
    .tolerance = backward_tolerance,
    CASES(backward_cases),
};
