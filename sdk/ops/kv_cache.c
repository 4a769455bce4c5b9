/* kv_cache_write. */
#include "kv_cache.h"

bool dp_expect_caches(const char *name, const dp_tensor *tokens, const dp_tensor *k_cache,
                      const dp_tensor *v_cache)
{
    const int64_t *shape = k_cache->shape;
    return dp_expect_rank(name, tokens, 3, 3) && dp_expect_rank("k_cache", k_cache, 4, 4) &&
           dp_expect_same_dtype("k_cache", k_cache, name, tokens) &&
           ((shape[1] > 0 && shape[2] > 0) ||
            dp_refuse("k_cache has shape %s, but needs at least one head and one place in a page",
                      dp_shape_format(4, shape).text)) &&
           dp_expect_shape(name, tokens, SHAPE(tokens->shape[0], tokens->shape[1], shape[3]),
                           "with the head size of k_cache") &&
           dp_expect_like("v_cache", v_cache, "k_cache", k_cache);
}

enum { K, V, SLOTS, K_CACHE, V_CACHE };

static const dp_arg_def write_args[] = {
    [K] = INPUT("k", "[T, Hkv, D]"),
    [V] = INPUT("v", "as k"),
    [SLOTS] = INPUT("slots", "i32 or i64 [T]: page·page size + the place in the page"),
    [K_CACHE] = IN_PLACE("k_cache", KV_CACHE_DOC),
    [V_CACHE] = IN_PLACE("v_cache", "as k_cache"),
};

static dp_status write_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *k = args[K].as.tensor;
    const dp_tensor *slots = args[SLOTS].as.tensor;
    const dp_tensor *k_cache = args[K_CACHE].as.tensor;
    (void)outputs;
    return dp_verdict(
        dp_expect_caches("k", k, k_cache, args[V_CACHE].as.tensor) &&
        dp_expect_shape("k", k, SHAPE(k->shape[0], k_cache->shape[1], k->shape[2]),
                        "with the heads of k_cache") &&
        dp_expect_like("v", args[V].as.tensor, "k", k) &&
        dp_expect_dtype("slots", slots, DP_I32, DP_I64) &&
        dp_expect_shape("slots", slots, SHAPE(k->shape[0]), "one for each token of k"));
}

static void write_token(const dp_tensor *cache, int64_t slot, const dp_tensor *tokens,
                        int64_t token)
{
    const int64_t heads = cache->shape[1];
    const int64_t page_size = cache->shape[2];
    const int64_t width = cache->shape[3];
    for (int64_t head = 0; head < heads; head++)
        dp_move(cache, dp_cache_row(cache, slot / page_size, head, slot % page_size) * width,
                tokens, (token * heads + head) * width, width);
}

static dp_status write_reference(const dp_call *call)
{
    const dp_tensor *slots = dp_call_tensor(call, SLOTS);
    const dp_tensor *k_cache = dp_call_tensor(call, K_CACHE);
    for (int64_t token = 0; token < slots->shape[0]; token++) {
        const int64_t slot = dp_get_int(slots, token);
        if (slot < -1 || slot >= k_cache->shape[0] * k_cache->shape[2]) {
            dp_call_fault(call, DP_FAULT_INDEX);
        } else if (slot >= 0) {
            write_token(k_cache, slot, dp_call_tensor(call, K), token);
            write_token(dp_call_tensor(call, V_CACHE), slot, dp_call_tensor(call, V), token);
        }
    }
    return DP_OK;
}

static void write_cost(const dp_value *args, dp_op_cost *cost)
{
    const dp_tensor *k = args[K].as.tensor;
    const dp_tensor *slots = args[SLOTS].as.tensor;
    const int64_t token_bytes = k->shape[1] * k->shape[2] * dp_dtype_bytes(k->dtype);
    cost->bytes = dp_tensor_bytes(slots);
    /* A key and a value, each read and written. */
    for (int64_t token = 0; token < slots->shape[0]; token++)
        cost->bytes += dp_get_int(slots, token) >= 0 ? 4 * (uint64_t)token_bytes : 0;
}

static const dp_op_case write_cases[] = {
    CASE("small",
         "k=[5,2,16] v=[5,2,16] slots=i32[5]:distinct(0,11) k_cache=[3,2,4,16] v_cache=[3,2,4,16]"),
    CASE("decode", "k=[1,8,128] v=[1,8,128] slots=i64[1]:values(31) k_cache=[2,8,16,128] "
                   "v_cache=[2,8,16,128]"),
    CASE("prefill",
         "k=[70,3,64] v=[70,3,64] slots=i32[70]:ramp(9,1) k_cache=[6,3,16,64] v_cache=[6,3,16,64]"),
    CASE("odd",
         "k=[6,3,37] v=[6,3,37] slots=i64[6]:distinct(0,19) k_cache=[4,3,5,37] v_cache=[4,3,5,37]"),
    CASE("skipped", "k=[4,2,80] v=[4,2,80] slots=i32[4]:values(-1,7,-1,0) k_cache=[2,2,4,80] "
                    "v_cache=[2,2,4,80]"),
    CASE("many_tokens", "k=[70000,1,1] v=[70000,1,1] slots=i32[70000]:distinct(0,70399) "
                        "k_cache=[4400,1,16,1] v_cache=[4400,1,16,1]"),
    CASE("no_tokens",
         "k=[0,2,8] v=[0,2,8] slots=i32[0]:values(0) k_cache=[2,2,4,8] v_cache=[2,2,4,8]"),
    CASE("slot_too_large", "k=[2,2,16] v=[2,2,16] slots=i32[2]:values(0,8) k_cache=[2,2,4,16] "
                           "v_cache=[2,2,4,16] @fault(index)"),
    CASE("slot_negative", "k=[2,2,16] v=[2,2,16] slots=i32[2]:values(-2,1) k_cache=[2,2,4,16] "
                          "v_cache=[2,2,4,16] @fault(index)"),
    CASE("slot_past_2_32", "k=[1,2,16] v=[1,2,16] slots=i64[1]:values(4294967297) "
                           "k_cache=[2,2,4,16] v_cache=[2,2,4,16] @fault(index)"),
    BENCHMARK("prefill_8b",
              "k=[{16384},8,128] v=[{16384},8,128] slots=i32[{16384}]:distinct(0,{32767}) "
              "k_cache=[{2048},8,16,128] v_cache=[{2048},8,16,128]"),
};

const dp_op_def dp_def_kv_cache_write = {
    OPERATOR(kv_cache_write, write_args),
    .doc = "Stores each token's keys and values at its slot. Slot −1 is skipped, and any other "
           "outside the cache is an index fault. What a slot that is named twice holds is "
           "unspecified.",
    .flags = DP_OP_KEEPS_BITS,
    .dtypes = dp_float_dtypes,
    .infer = write_infer,
    .reference = write_reference,
    .compose = dp_compose_kv_cache_write,
    .cost = write_cost,
    CASES(write_cases),
};
