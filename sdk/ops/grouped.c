/* fp8_gemm_grouped, matmul_grouped and matmul_grouped_wgrad. */
#include "product.h"

#include <inttypes.h>

#define GROUP_DOC "i32 or i64 [M]: each row's group, or −1 for padding"
#define GROUP_RULES                                                                                \
    " The rows from each multiple of 128 up to the next are padding or of one group, as "          \
    "`moe_permute` lays them out; two groups there are a grouping fault. A group below −1 or "   \
    "from G on is an index fault. The host never reads `group`."

static bool expect_group(const dp_tensor *group, int64_t rows)
{
    return dp_expect_dtype("group", group, DP_I32, DP_I64) &&
           dp_expect_shape("group", group, SHAPE(rows), "one for each row of a");
}

static bool check_group(const dp_call *call, const dp_tensor *group, int64_t groups)
{
    int64_t of_tile = -1;
    for (int64_t row = 0; row < group->shape[0]; row++) {
        const int64_t own = dp_get_int(group, row);
        const bool inside = own >= -1 && own < groups;
        of_tile = row % DP_BLOCK == 0 || of_tile < 0 ? own : of_tile;
        if (!inside || (own >= 0 && own != of_tile)) {
            dp_call_fault(call, inside ? DP_FAULT_GROUPING : DP_FAULT_INDEX);
            return false;
        }
    }
    return true;
}

static int64_t count_real_rows(const dp_tensor *group)
{
    int64_t count = 0;
    for (int64_t row = 0; row < group->shape[0]; row++)
        count += dp_get_int(group, row) >= 0;
    return count;
}

/* The inputs of a grouped product. The scales are NULL unless it is in fp8. */
typedef struct grouped {
    const dp_tensor *a;
    const dp_tensor *a_scale;
    const dp_tensor *b;
    const dp_tensor *b_scale;
    const dp_tensor *group;
} grouped;

static bool infer_grouped(grouped in, dp_dtype dtype, dp_tensor *out)
{
    if (!dp_expect_rank("a", in.a, 2, 2) || !dp_expect_rank("b", in.b, 3, 3))
        return false;
    *out = dp_tensor_make(NULL, dtype, SHAPE(in.a->shape[0], in.b->shape[1]));
    return dp_expect_shape("b", in.b, SHAPE(in.b->shape[0], in.b->shape[1], in.a->shape[1]),
                           "with rows as long as a's") &&
           expect_group(in.group, in.a->shape[0]);
}

static dp_status compute_grouped(grouped in, const dp_tensor *out, dp_product_goal goal)
{
    dp_status status = DP_OK;
    dp_fill_zeros(out);
    for (int64_t first = 0, end = 0; status == DP_OK && first < out->shape[0]; first = end) {
        const int64_t group = dp_get_int(in.group, first);
        while (end < out->shape[0] && dp_get_int(in.group, end) == group)
            end++;
        if (group < 0)
            continue;
        const dp_product product = {.a = dp_view_range(in.a, first, end - first),
                                    .a_scale = dp_view_range(in.a_scale, first, end - first),
                                    .b = dp_view_at(in.b, group),
                                    .b_scale = dp_view_at(in.b_scale, group),
                                    .out = dp_view_range(out, first, end - first)};
        status = dp_product_compute(&product, goal);
    }
    return status;
}

static dp_status run_grouped(const dp_call *call, grouped in, const dp_tensor *out)
{
    return check_group(call, in.group, in.b->shape[0]) ? compute_grouped(in, out, DP_PRODUCT_RESULT)
                                                       : DP_OK;
}

static uint64_t grouped_operations(grouped in)
{
    return dp_product_operations(count_real_rows(in.group), in.b->shape[1], in.b->shape[2]);
}

enum { A, A_SCALE, B, B_SCALE, GROUP, DTYPE, OUT };

static const dp_arg_def fp8_args[] = {
    [A] = INPUT("a", "f8e4m3 [M, K]"),    [A_SCALE] = INPUT("a_scale", "f32 [M, ⌈K/128⌉]"),
    [B] = INPUT("b", "f8e4m3 [G, N, K]"), [B_SCALE] = INPUT("b_scale", "f32 [G, ⌈N/128⌉, ⌈K/128⌉]"),
    [GROUP] = INPUT("group", GROUP_DOC),  [DTYPE] = FP8_DTYPE_OPTION,
    [OUT] = OUTPUT("out", "[M, N]"),
};

static grouped fp8_inputs(const dp_value *args)
{
    return (grouped){args[A].as.tensor, args[A_SCALE].as.tensor, args[B].as.tensor,
                     args[B_SCALE].as.tensor, args[GROUP].as.tensor};
}

static dp_status fp8_infer(const dp_value *args, dp_tensor *outputs)
{
    const grouped in = fp8_inputs(args);
    return dp_verdict(infer_grouped(in, (dp_dtype)args[DTYPE].as.integer, &outputs[OUT]) &&
                      dp_expect_fp8("a", in.a, "a_scale", in.a_scale, 1) &&
                      dp_expect_fp8("b", in.b, "b_scale", in.b_scale, DP_BLOCK));
}

static dp_status fp8_reference(const dp_call *call)
{
    return run_grouped(call, fp8_inputs(call->args), dp_call_tensor(call, OUT));
}

static dp_status fp8_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    return compute_grouped(fp8_inputs(args), &bounds[OUT], DP_PRODUCT_BOUND);
}

static void fp8_cost(const dp_value *args, dp_op_cost *cost)
{
    cost->operations = grouped_operations(fp8_inputs(args));
}

/* Of three groups, the second has no row. */
#define FEW_ROWS "group=i32[133]:values(-1):put(0,7,2):put(128,132,0)"
#define FOUR_TILES "group=i64[512]:values(-1):put(0,130,1):put(384,512,0):put(400,402,-1)"
#define EIGHT_GROUPS "group=i32[{32768}]:ramp(0,0.000244140625)"
#define FP8_FOUR_ROWS "a=f8e4m3[4,128] a_scale=f32[4,1] b=f8e4m3[2,8,128] b_scale=f32[2,1,1] "

static const dp_op_case fp8_cases[] = {
    CASE("small", "a=f8e4m3[133,144] a_scale=f32[133,2]" SCALES " b=f8e4m3[3,24,144] "
                  "b_scale=f32[3,1,2]" SCALES " " FEW_ROWS),
    CASE("odd", "a=f8e4m3[3,131] a_scale=f32[3,2]" SCALES " b=f8e4m3[2,35,131] "
                "b_scale=f32[2,1,2]" SCALES " group=i64[3]:values(-1,1,1)"),
    EXACT("tiles",
          "a=f8e4m3[512,384]" WHOLE " a_scale=f32[512,3]" POWERS " b=f8e4m3[2,264,384]" WHOLE
          " b_scale=f32[2,3,3]" POWERS " " FOUR_TILES " @dtypes(bf16,f32)"),
    EXACT("one_group",
          "a=f8e4m3[256,32]" WHOLE " a_scale=f32[256,1]" POWERS " b=f8e4m3[4,16,32]" WHOLE
          " b_scale=f32[4,1,1]" POWERS " group=i32[256]:values(3) @dtypes(bf16)"),
    CASE("tile_of_padding",
         "a=f8e4m3[256,128]:put(16384,32768,nan) a_scale=f32[256,1] b=f8e4m3[1,8,128] "
         "b_scale=f32[1,1,1] group=i32[256]:values(0):put(128,256,-1) "
         "out:expect(0):from(1024):within(0) @dtypes(bf16)"),
    CASE("no_groups", "a=f8e4m3[4,128] a_scale=f32[4,1] b=f8e4m3[0,8,128] b_scale=f32[0,1,1] "
                      "group=i32[4]:values(-1) out:expect(0):within(0)"),
    CASE("depth_0", "a=f8e4m3[3,0] a_scale=f32[3,0] b=f8e4m3[2,5,0] b_scale=f32[2,1,0] "
                    "group=i32[3]:values(1) out:expect(0)"),
    CASE("group_too_large", FP8_FOUR_ROWS "group=i32[4]:values(2) @fault(index)"),
    CASE("group_negative", FP8_FOUR_ROWS "group=i32[4]:values(0,0,-2,0) @fault(index)"),
    CASE("group_past_2_32", FP8_FOUR_ROWS "group=i64[4]:values(4294967297) @fault(index)"),
    CASE("shared_tile", FP8_FOUR_ROWS "group=i32[4]:values(0,0,-1,1) @fault(grouping)"),
    BENCHMARK("experts", "a=f8e4m3[{32768},7168] a_scale=f32[{32768},56] b=f8e4m3[{8},4096,7168] "
                         "b_scale=f32[{8},32,56] " EIGHT_GROUPS),
};

const dp_op_def dp_def_fp8_gemm_grouped = {
    OPERATOR(fp8_gemm_grouped, fp8_args),
    .doc = "`fp8_gemm` of each row m with b[group[m]]. Padding gives 0, whatever a holds "
           "there." GROUP_RULES,
    .dtype_arg = DTYPE,
    .dtypes = dp_float_dtypes,
    .infer = fp8_infer,
    .reference = fp8_reference,
    .compose = dp_compose_fp8_gemm_grouped,
    .tolerance = fp8_tolerance,
    .cost = fp8_cost,
    CASES(fp8_cases),
};

enum { PLAIN_A, PLAIN_B, PLAIN_GROUP, PLAIN_OUT };

static const dp_arg_def plain_args[] = {
    [PLAIN_A] = INPUT("a", "[M, K]"),
    [PLAIN_B] = INPUT("b", "[G, N, K]"),
    [PLAIN_GROUP] = INPUT("group", GROUP_DOC),
    [PLAIN_OUT] = OUTPUT("out", "[M, N]"),
};

static grouped plain_inputs(const dp_value *args)
{
    return (grouped){.a = args[PLAIN_A].as.tensor,
                     .b = args[PLAIN_B].as.tensor,
                     .group = args[PLAIN_GROUP].as.tensor};
}

static dp_status plain_infer(const dp_value *args, dp_tensor *outputs)
{
    const grouped in = plain_inputs(args);
    return dp_verdict(infer_grouped(in, in.a->dtype, &outputs[PLAIN_OUT]) &&
                      dp_expect_same_dtype("b", in.b, "a", in.a));
}

static dp_status plain_reference(const dp_call *call)
{
    return run_grouped(call, plain_inputs(call->args), dp_call_tensor(call, PLAIN_OUT));
}

static dp_status plain_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    return compute_grouped(plain_inputs(args), &bounds[PLAIN_OUT], DP_PRODUCT_BOUND);
}

static void plain_cost(const dp_value *args, dp_op_cost *cost)
{
    cost->operations = grouped_operations(plain_inputs(args));
}

static const dp_op_case plain_cases[] = {
    CASE("small", "a=[133,40] b=[3,24,40] " FEW_ROWS),
    CASE("odd", "a=[3,131] b=[2,35,131] group=i64[3]:values(-1,1,1)"),
    EXACT("tiles", "a=[512,200]" WHOLE " b=[2,264,200]" WHOLE " " FOUR_TILES " @dtypes(bf16,f16)"),
    EXACT("one_group",
          "a=[256,16]" WHOLE " b=[4,16,16]" WHOLE " group=i32[256]:values(3) @dtypes(bf16)"),
    CASE("tile_of_padding", "a=[256,8]:put(1024,2048,nan) b=[1,8,8] "
                            "group=i32[256]:values(0):put(128,256,-1) "
                            "out:expect(0):from(1024):within(0) @dtypes(bf16)"),
    CASE("no_groups", "a=[4,8] b=[0,8,8] group=i32[4]:values(-1) out:expect(0):within(0)"),
    CASE("depth_0", "a=[3,0] b=[2,5,0] group=i32[3]:values(1) out:expect(0)"),
    CASE("group_too_large", "a=[4,8] b=[2,8,8] group=i32[4]:values(2) @fault(index)"),
    CASE("shared_tile", "a=[4,8] b=[2,8,8] group=i32[4]:values(1,0,0,0) @fault(grouping)"),
    BENCHMARK("experts", "a=[{32768},7168] b=[{8},4096,7168] " EIGHT_GROUPS),
};

const dp_op_def dp_def_matmul_grouped = {
    OPERATOR(matmul_grouped, plain_args),
    .doc = "Each row m of a times the transpose of b[group[m]], summed in f32. Padding gives 0, "
           "whatever a holds there. For a's gradient, pass dout and b with its last two axes "
           "swapped." GROUP_RULES,
    .dtypes = dp_float_dtypes,
    .infer = plain_infer,
    .reference = plain_reference,
    .compose = dp_compose_matmul_grouped,
    .tolerance = plain_tolerance,
    .cost = plain_cost,
    CASES(plain_cases),
};

enum { DOUT, WGRAD_A, WGRAD_GROUP, DOUT_SCALE, WGRAD_A_SCALE, GROUPS, DB };

static const dp_arg_def wgrad_args[] = {
    [DOUT] = INPUT("dout", "[M, N]"),
    [WGRAD_A] = INPUT("a", "[M, K]"),
    [WGRAD_GROUP] = INPUT("group", GROUP_DOC),
    [DOUT_SCALE] = OPTIONAL_INPUT("dout_scale", "f32 [⌈M/128⌉, N], with f8e4m3 and only then"),
    [WGRAD_A_SCALE] = OPTIONAL_INPUT("a_scale", "f32 [⌈M/128⌉, K], likewise"),
    [GROUPS] = ARG(DP_VALUE_INT, 0, "groups", "G"),
    [DB] = OUTPUT("db", "[G, N, K]; f32 if dout is f8e4m3"),
};

static bool expect_column_scales(const char *name, const dp_tensor *scale, const dp_tensor *matrix)
{
    if (matrix->dtype != DP_F8E4M3)
        return !scale || dp_refuse("%s is given, but only f8e4m3 takes scales", name);
    return (scale || dp_refuse("%s is missing, which f8e4m3 needs", name)) &&
           dp_expect_dtype(name, scale, DP_F32, DP_F32) &&
           dp_expect_shape(name, scale,
                           SHAPE(dp_count_blocks(matrix->shape[0], DP_BLOCK), matrix->shape[1]),
                           "one value for each block of 128×1");
}

static dp_status wgrad_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *dout = args[DOUT].as.tensor;
    const dp_tensor *a = args[WGRAD_A].as.tensor;
    const int64_t groups = args[GROUPS].as.integer;
    if (groups < 0)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT, "groups is %" PRId64 ", but may not be negative",
                       groups);
    if (!dp_expect_rank("dout", dout, 2, 2) || !dp_expect_rank("a", a, 2, 2))
        return DP_ERROR_INVALID_ARGUMENT;
    outputs[DB] = dp_tensor_make(NULL, dout->dtype == DP_F8E4M3 ? DP_F32 : dout->dtype,
                                 SHAPE(groups, dout->shape[1], a->shape[1]));
    return dp_verdict(
        dp_expect_same_dtype("a", a, "dout", dout) &&
        dp_expect_shape("a", a, SHAPE(dout->shape[0], a->shape[1]), "with as many rows as dout") &&
        expect_group(args[WGRAD_GROUP].as.tensor, a->shape[0]) &&
        expect_column_scales("dout_scale", args[DOUT_SCALE].as.tensor, dout) &&
        expect_column_scales("a_scale", args[WGRAD_A_SCALE].as.tensor, a));
}

static dp_tensor transposed(const dp_value *matrix)
{
    return matrix->as.tensor ? dp_view_axis_last(matrix->as.tensor, 0) : (dp_tensor){0};
}

static dp_status compute_wgrad(const dp_value *args, const dp_tensor *db, dp_product_goal goal)
{
    dp_product product = {.a = transposed(&args[DOUT]),
                          .a_scale = transposed(&args[DOUT_SCALE]),
                          .b = transposed(&args[WGRAD_A]),
                          .b_scale = transposed(&args[WGRAD_A_SCALE]),
                          .term_group = *args[WGRAD_GROUP].as.tensor};
    dp_status status = DP_OK;
    for (; status == DP_OK && product.chosen < db->shape[0]; product.chosen++) {
        product.out = dp_view_at(db, product.chosen);
        status = dp_product_compute(&product, goal);
    }
    return status;
}

static dp_status wgrad_reference(const dp_call *call)
{
    const dp_tensor *db = dp_call_tensor(call, DB);
    return check_group(call, dp_call_tensor(call, WGRAD_GROUP), db->shape[0])
               ? compute_wgrad(call->args, db, DP_PRODUCT_RESULT)
               : DP_OK;
}

static dp_status wgrad_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    return compute_wgrad(args, &bounds[DB], DP_PRODUCT_BOUND);
}

static void wgrad_cost(const dp_value *args, dp_op_cost *cost)
{
    const dp_tensor *db = args[DB].as.tensor;
    cost->operations = dp_product_operations(db->shape[1], db->shape[2],
                                             count_real_rows(args[WGRAD_GROUP].as.tensor));
}

#define FLOATS " @dtypes(f32,f16,bf16)"
#define FP8 " @dtypes(f8e4m3)"

static const dp_op_case wgrad_cases[] = {
    CASE("small", "dout=[133,24] a=[133,40] groups=3 " FEW_ROWS FLOATS),
    CASE("odd", "dout=[3,35] a=[3,131] groups=2 group=i64[3]:values(-1,1,1)" FLOATS),
    EXACT("tiles",
          "dout=[512,136]" WHOLE " a=[512,144]" WHOLE " groups=2 " FOUR_TILES " @dtypes(bf16,f16)"),
    CASE("group_returns",
         "dout=[260,8] a=[260,8] groups=2 group=i32[260]:values(1):put(128,256,0)" FLOATS),
    CASE("padding_holds_nan",
         "dout=[3,1]:values(2,nan,3) a=[3,2]:values(1,2,nan,inf,1,-1) groups=2 "
         "group=i32[3]:values(0,-1,0) db:expect(5,1,0,0)" FLOATS),
    CASE("no_rows", "dout=[0,4] a=[0,8] groups=2 group=i32[0]:values(0) db:expect(0)" FLOATS),
    CASE("group_too_large",
         "dout=[4,8] a=[4,8] groups=2 group=i32[4]:values(2) @fault(index)" FLOATS),
    CASE("shared_tile",
         "dout=[4,8] a=[4,8] groups=2 group=i32[4]:values(0,1) @fault(grouping)" FLOATS),
    CASE("fp8", "dout=[133,24] a=[133,40] dout_scale=f32[2,24]" SCALES " a_scale=f32[2,40]" SCALES
                " groups=3 " FEW_ROWS FP8),
    EXACT("fp8_tiles", "dout=[512,136]" WHOLE " a=[512,144]" WHOLE " dout_scale=f32[4,136]" POWERS
                       " a_scale=f32[4,144]" POWERS " groups=2 " FOUR_TILES FP8),
    CASE("fp8_padding_holds_nan",
         "dout=[130,1]:values(nan):put(0,2,2) a=[130,1]:values(nan):put(0,2,3) "
         "dout_scale=f32[2,1]:values(0.5,nan) a_scale=f32[2,1]:values(4,nan) groups=2 "
         "group=i32[130]:values(-1):put(0,2,1) db:expect(0,24)" FP8),
    CASE("fp8_shared_tile", "dout=[4,8] a=[4,8] dout_scale=f32[1,8] a_scale=f32[1,8] groups=2 "
                            "group=i32[4]:values(0,1) @fault(grouping)" FP8),
    BENCHMARK("experts", "dout=[{32768},4096] a=[{32768},7168] groups={8} " EIGHT_GROUPS FLOATS),
};

static const dp_dtype wgrad_dtypes[] = {DP_F32, DP_F16, DP_BF16, DP_F8E4M3, 0};

const dp_op_def dp_def_matmul_grouped_wgrad = {
    OPERATOR(matmul_grouped_wgrad, wgrad_args),
    .doc = "db[g] = doutᵀ·a over the rows of group g, summed in f32: the gradient of b in "
           "`matmul_grouped`. A group without rows gets 0, and padding never counts. In f8e4m3 the "
           "blocks run down the columns and are summed as in `fp8_gemm`: give `fp8_quant` the "
           "transpose, and pass the transposes of its results. Padding shares its block's scale, "
           "so it must be 0 when it is quantised, as `moe_permute` and the grouped products leave "
           "it." GROUP_RULES,
    .dtypes = wgrad_dtypes,
    .infer = wgrad_infer,
    .reference = wgrad_reference,
    .compose = dp_compose_matmul_grouped_wgrad,
    .tolerance = wgrad_tolerance,
    .cost = wgrad_cost,
    CASES(wgrad_cases),
};
