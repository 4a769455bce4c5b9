/* Gathers: embedding, index_select and take_along_axis. */
#include "lookup.h"

static dp_status gather(const dp_call *call, const dp_lookup *lookup, const dp_tensor *out)
{
    const int64_t count = dp_tensor_count(out);
    for (int64_t i = 0; i < count; i++) {
        const int64_t place = dp_lookup_find(lookup, i);
        if (place < 0)
            dp_call_fault(call, DP_FAULT_INDEX);
        else
            dp_move(out, i, lookup->table, place, 1);
    }
    return DP_OK;
}

enum { X, WEIGHT, OUT };

static const dp_arg_def embedding_args[] = {
    [X] = INPUT("x", "i32 or i64, of rank 7 at most"),
    [WEIGHT] = INPUT("weight", "[V, D]"),
    [OUT] = OUTPUT("out", "x's shape, then D"),
};

static dp_status embedding_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_tensor *weight = args[WEIGHT].as.tensor;
    if (!dp_expect_dtype("x", x, DP_I32, DP_I64) || !dp_expect_rank("x", x, 0, DP_MAX_RANK - 1) ||
        !dp_expect_rank("weight", weight, 2, 2))
        return DP_ERROR_INVALID_ARGUMENT;
    outputs[OUT] = dp_shaped_like(x, weight->dtype);
    outputs[OUT].shape[outputs[OUT].rank++] = weight->shape[1];
    return DP_OK;
}

static dp_status embedding_reference(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, X);
    const dp_tensor *weight = dp_call_tensor(call, WEIGHT);
    const int64_t width = weight->shape[1];
    for (int64_t i = 0; i < dp_tensor_count(x); i++) {
        const int64_t row = dp_get_int(x, i);
        if (row < 0 || row >= weight->shape[0])
            dp_call_fault(call, DP_FAULT_INDEX);
        else
            dp_move(dp_call_tensor(call, OUT), i * width, weight, row * width, width);
    }
    return DP_OK;
}

static void embedding_cost(const dp_value *args, dp_op_cost *cost)
{
    cost->bytes = dp_tensor_bytes(args[X].as.tensor) + 2 * dp_tensor_bytes(args[OUT].as.tensor);
}

static const dp_op_case embedding_cases[] = {
    CASE("small", "x=i32[7]:integers(0,10) weight=[11,67]"),
    CASE("rank_2", "x=i64[3,5]:integers(0,49) weight=[50,768] @dtypes(f32,f16,bf16)"),
    CASE("scalar", "x=i64[]:values(3) weight=[4,4096] @dtypes(f32,f16,bf16)"),
    CASE("both_ends", "x=i32[2]:values(0,69999) weight=[70000,2] @dtypes(bf16)"),
    CASE("many_tokens", "x=i32[70000]:integers(0,4) weight=[5,1] @dtypes(f32)"),
    CASE("no_tokens", "x=i32[0] weight=[4,8]"),
    CASE("no_columns", "x=i32[3]:values(1) weight=[4,0]"),
    CASE("index_too_large", "x=i32[3]:values(0,4,1) weight=[4,16] @fault(index)"),
    CASE("index_negative", "x=i64[3]:values(0,1,-1) weight=[4,16] @fault(index)"),
    CASE("index_past_2_32", "x=i64[1]:values(4294967297) weight=[4,16] @fault(index)"),
    CASE("edges", "x=i64[9]:integers(0,5) weight=[6,48]:edges"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "x=i32[8]:integers(0,4) weight=[5,34816]:edges @rows(65536) @dtypes(u8)"),
    BENCHMARK("prefill", "x=i32[{8192}]:distinct(0,{32767}) weight=[{32768},4096]"),
};

const dp_op_def dp_def_embedding = {
    OPERATOR(embedding, embedding_args),
    .doc = "The rows of `weight` that x names. An index outside 0 to V − 1 is an index fault.",
    .flags = DP_OP_KEEPS_BITS,
    .dtype_arg = WEIGHT,
    .dtypes = dp_all_dtypes,
    .infer = embedding_infer,
    .reference = embedding_reference,
    .compose = dp_compose_embedding,
    .cost = embedding_cost,
    CASES(embedding_cases),
};

enum { INDICES = X + 1, AXIS, TAKEN };

static void take_cost(const dp_value *args, dp_op_cost *cost)
{
    const uint64_t taken = dp_tensor_bytes(args[TAKEN].as.tensor);
    const uint64_t table = dp_tensor_bytes(args[X].as.tensor);
    cost->bytes -= table > taken ? table - taken : 0;
}

static const dp_arg_def select_args[] = {
    [X] = INPUT("x", "of rank 1 or more"),
    [INDICES] = INPUT("indices", "i32 or i64, of any shape"),
    [AXIS] = INT_OPTION("axis", 0, "the axis of x that they index"),
    [TAKEN] = OUTPUT("out", "x's shape, with that of `indices` in place of `axis`"),
};

static bool find_selected(const dp_value *args, dp_lookup *out_lookup)
{
    return dp_lookup_slices(args[X].as.tensor, args[INDICES].as.tensor, args[AXIS].as.integer,
                            out_lookup);
}

static dp_status select_infer(const dp_value *args, dp_tensor *outputs)
{
    dp_lookup lookup;
    const bool valid = find_selected(args, &lookup);
    outputs[TAKEN] = lookup.places;
    return dp_verdict(valid);
}

static dp_status select_reference(const dp_call *call)
{
    dp_lookup lookup;
    return find_selected(call->args, &lookup) ? gather(call, &lookup, dp_call_tensor(call, TAKEN))
                                              : DP_ERROR_INVALID_ARGUMENT;
}

static const dp_op_case select_cases[] = {
    CASE("small", "x=[11,67]:edges indices=i32[7]:integers(-11,10)"),
    CASE("known", "x=[3,2]:ramp(1,1) indices=i64[2]:values(-1,0) out:expect(5,6,1,2) @dtypes(i16)"),
    CASE("packs", "x=[9,48]:edges indices=i64[2,3]:integers(-9,8)"),
    CASE("middle_axis", "x=[3,7,2,8]:edges indices=i64[5]:integers(-7,6) axis=1"),
    CASE("last_axis", "x=[5,33]:edges indices=i32[3,41]:integers(-33,32) axis=-1"),
    CASE("scalar", "x=[5]:edges indices=i64[]:values(-2)"),
    CASE("rank_8", "x=[2,3,2,4,2,3] indices=i32[2,1,3]:integers(-4,3) axis=3 @dtypes(f16,i64)"),
    CASE("no_indices", "x=[4,8] indices=i32[0]"),
    CASE("long_rows", "x=[2,40000] indices=i64[3]:values(1,0,-1) @dtypes(bf16)"),
    CASE("many_of_last_axis", "x=[3,67]:edges indices=i64[259]:integers(-67,66) axis=1"),
    CASE("many_too_large",
         "x=[3,67] indices=i32[259]:integers(60,67) axis=1 @fault(index) @dtypes(bf16)"),
    CASE("many_rows", "x=[301,2] indices=i32[70000]:integers(-301,300) @dtypes(i16)"),
    CASE("index_too_large", "x=[4,16] indices=i32[3]:values(0,4,1) @fault(index)"),
    CASE("index_too_small", "x=[16,4] indices=i64[3]:values(0,1,-5) axis=1 @fault(index)"),
    CASE("index_past_2_32", "x=[4,16] indices=i64[1]:values(4294967297) @fault(index)"),
    CASE("nothing_to_select", "x=[0,16] indices=i32[1]:values(0) @fault(index)"),
    BENCHMARK("rows", "x=[{32768},4096] indices=i64[{8192}]:distinct(0,{32767})"),
};

const dp_op_def dp_def_index_select = {
    OPERATOR(index_select, select_args),
    .doc = "The slices of x along `axis` that `indices` names, as numpy.take. " INDEX_RULE_DOC,
    .flags = DP_OP_KEEPS_BITS,
    .dtypes = dp_all_dtypes,
    .infer = select_infer,
    .reference = select_reference,
    .compose = dp_compose_index_select,
    .cost = take_cost,
    CASES(select_cases),
};

static const dp_arg_def along_args[] = {
    [X] = INPUT("x", "of rank 1 or more"),
    [INDICES] = INPUT("indices", "i32 or i64, of x's rank; broadcasts with x except along `axis`"),
    [AXIS] = INT_OPTION("axis", -1, "the axis of x that they index"),
    [TAKEN] = OUTPUT("out", "the broadcast shape, as long as `indices` along `axis`"),
};

static bool find_along(const dp_value *args, dp_lookup *out_lookup)
{
    return dp_lookup_along(args[X].as.tensor, args[INDICES].as.tensor, args[AXIS].as.integer,
                           out_lookup);
}

static dp_status along_infer(const dp_value *args, dp_tensor *outputs)
{
    dp_lookup lookup;
    const bool valid = find_along(args, &lookup);
    outputs[TAKEN] = lookup.places;
    return dp_verdict(valid);
}

static dp_status along_reference(const dp_call *call)
{
    dp_lookup lookup;
    return find_along(call->args, &lookup) ? gather(call, &lookup, dp_call_tensor(call, TAKEN))
                                           : DP_ERROR_INVALID_ARGUMENT;
}

static const dp_op_case along_cases[] = {
    CASE("small", "x=[5,67]:edges indices=i64[5,41]:integers(-67,66)"),
    CASE("known", "x=[2,2]:ramp(1,1) indices=i32[2,2]:values(0,0,-1,0) out:expect(1,1,4,3) "
                  "@dtypes(i16)"),
    CASE("first_axis", "x=[9,32]:edges indices=i32[13,32]:integers(-9,8) axis=0"),
    CASE("indices_broadcast", "x=[3,7,16]:edges indices=i64[3,5,1]:integers(-7,6) axis=1"),
    CASE("x_broadcasts", "x=[1,4,19]:edges indices=i32[3,1,6]:integers(-19,18)"),
    CASE("many_in_each_row",
         "x=[3,1,67]:edges indices=i32[3,2,259]:integers(-67,66) @dtypes(u8,f16,f32)"),
    CASE("many_too_small",
         "x=[3,67] indices=i64[3,259]:integers(-68,-60) @fault(index) @dtypes(u8)"),
    CASE("one_in_each_row", "x=[37,11]:edges indices=i64[37,1]:integers(0,10)"),
    CASE("no_indices", "x=[4,8] indices=i32[4,0]"),
    CASE("long", "x=[3,1031] indices=i64[3,20001]:integers(-1031,1030) @dtypes(bf16)"),
    CASE("index_too_large", "x=[2,4] indices=i32[2,2]:values(0,1,4,2) @fault(index)"),
    CASE("index_too_small", "x=[2,4] indices=i64[1,4]:values(0,1,-3,1) axis=0 @fault(index)"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "x=[8,34816]:edges indices=i32[8,64]:integers(-34816,34815) @rows(65536) "
                 "@dtypes(u8)"),
    BENCHMARK("last_axis", "x=[{8192},4096] indices=i64[{8192},4096]:integers(0,4095)"),
};

const dp_op_def dp_def_take_along_axis = {
    OPERATOR(take_along_axis, along_args),
    .doc = "For each index, the element of x at its own place on the other axes and at that index "
           "along `axis`. " INDEX_RULE_DOC,
    .flags = DP_OP_PRIMITIVE | DP_OP_KEEPS_BITS,
    .dtypes = dp_all_dtypes,
    .infer = along_infer,
    .reference = along_reference,
    .cost = take_cost,
    CASES(along_cases),
};
