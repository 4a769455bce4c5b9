/* concat. */
#include "define.h"

enum { X, PARTS = 8, AXIS = PARTS, OUT };

static const dp_arg_def concat_args[] = {
    [X] = INPUT("x", "the first part, of rank 1 or more"),
    INPUT("y", "as x, but of any length along `axis`"),
    OPTIONAL_INPUT("x2", "as y"),
    OPTIONAL_INPUT("x3", "as y"),
    OPTIONAL_INPUT("x4", "as y"),
    OPTIONAL_INPUT("x5", "as y"),
    OPTIONAL_INPUT("x6", "as y"),
    OPTIONAL_INPUT("x7", "as y"),
    [AXIS] = INT_OPTION("axis", 0, "along which the parts follow each other"),
    [OUT] = OUTPUT("out", "as x, but as long along `axis` as all parts together"),
};

static dp_status concat_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    if (!dp_expect_axis(args[AXIS].as.integer, x))
        return DP_ERROR_INVALID_ARGUMENT;
    const int32_t axis = dp_axis_index(args[AXIS].as.integer, x);
    outputs[OUT] = dp_shaped_like(x, x->dtype);
    for (int i = 1; i < PARTS; i++) {
        const dp_tensor *part = dp_value_tensor(&args[i]);
        const char *name = concat_args[i].name;
        if (!part)
            continue;
        dp_tensor wanted = *x;
        if (axis < part->rank)
            wanted.shape[axis] = part->shape[axis];
        if (!dp_expect_same_dtype(name, part, "x", x) ||
            !dp_expect_shape(name, part, x->rank, wanted.shape, "to match x on the other axes"))
            return DP_ERROR_INVALID_ARGUMENT;
        int64_t *length = &outputs[OUT].shape[axis];
        if (__builtin_add_overflow(*length, part->shape[axis], length))
            return dp_fail(DP_ERROR_INVALID_ARGUMENT, "the size of out overflows");
    }
    return DP_OK;
}

static dp_status concat_reference(const dp_call *call)
{
    dp_tensor rest = *dp_call_tensor(call, OUT);
    const int32_t axis = dp_axis_index(call->args[AXIS].as.integer, &rest);
    for (uint32_t i = 0; i < PARTS; i++) {
        const dp_tensor *part = dp_call_tensor(call, i);
        if (!part)
            continue;
        rest.shape[axis] = part->shape[axis];
        dp_move(&rest, 0, part, 0, dp_tensor_count(part));
        rest.data =
            (char *)rest.data + part->shape[axis] * rest.strides[axis] * dp_dtype_bytes(rest.dtype);
    }
    return DP_OK;
}

static const dp_op_case concat_cases[] = {
    CASE("small", "x=[2,37]:edges y=[3,37]:edges"),
    CASE("known", "x=[2,1]:values(1,2) y=[2,2]:values(3,4,5,6) axis=-1 out:expect(1,3,4,2,5,6) "
                  "@dtypes(f32,i8)"),
    CASE("packs", "x=[2,3,16]:edges y=[2,3,48]:edges x2=[2,3,32]:edges axis=2 "
                  "@dtypes(u8,bf16,f32,i64)"),
    CASE("eight", "x=[2,1,8] y=[2,3,8] x2=[2,0,8] x3=[2,2,8] x4=[2,1,8] x5=[2,5,8] x6=[2,1,8] "
                  "x7=[2,4,8] axis=1 @dtypes(f16,f64)"),
    CASE("gaps", "x=[0] y=[3] x5=[70] @dtypes(f32)"),
    CASE("interleaved", "x=[300,1] y=[300,1] axis=1 @dtypes(bf16,f32)"),
    CASE("empty", "x=[0,2] y=[0,3] axis=1 @dtypes(f32)"),
    CASE("long", "x=[70,1000] y=[70,24] axis=1 @dtypes(f32)"),
    CASE("short_rows", "x=[2,600,24] y=[2,600,16] axis=2 @dtypes(f32)"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "x=[8,34000]:edges y=[8,816]:edges axis=1 @rows(65536) @dtypes(u8)"),
    BENCHMARK("rows", "x=[{4096},8192]:uniform(1,100) y=[{4096},8192]:uniform(1,100)"),
    BENCHMARK("columns", "x=[{262144},128] y=[{262144},64] axis=1 @dtypes(f32,bf16)"),
};

const dp_op_def dp_def_concat = {
    OPERATOR(concat, concat_args),
    .doc = "Joins up to eight tensors, in the order of the arguments. To join more, call it for "
           "slices of the result.",
    .flags = DP_OP_KEEPS_BITS,
    .dtypes = dp_all_dtypes,
    .infer = concat_infer,
    .reference = concat_reference,
    .compose = dp_compose_concat,
    CASES(concat_cases),
};
