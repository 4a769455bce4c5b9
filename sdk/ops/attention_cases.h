/* The cases of attention.c. */
#ifndef DP_OPS_ATTENTION_CASES_H
#define DP_OPS_ATTENTION_CASES_H

#include "attention_shapes.h"

/* A tiled kernel multiplies the values that a query cannot see by 0, so a NaN among them may
 * spread; and it may treat logits of -inf as a mask. Neither is put to the test. */
#define TENSORS(queries, keys, D, Dv)                                                              \
    "q=[" queries "," #D "]:no_infinity k=[" keys "," #D "]:fixed v=[" keys "," #Dv "]:fixed "
#define DENSE(B, S, T, Hq, Hkv, D, Dv) TENSORS(#B "," #S "," #Hq, #B "," #T "," #Hkv, D, Dv) "lse "
#define PACKED(N, M, Hq, Hkv, D, Dv) TENSORS(#N "," #Hq, #M "," #Hkv, D, Dv) "lse "

static const dp_op_case attention_cases[] = {
    DENSE_CASES,
    CASE("without_lse", TENSORS("1,9,2", "1,20,1", 64, 64) "causal=true"),
    CASE("sharp", DENSE(1, 9, 140, 1, 1, 16, 16) "scale=4"),
    CASE("scale_0", DENSE(1, 4, 6, 1, 1, 8, 8) "scale=0 causal=true"),
    CASE("heads_first",
         "q=[2,5,4,64]:strides(1280,64,320,1):fixed k=[2,7,2,64]:strides(896,64,448,1):fixed "
         "v=[2,7,2,64]:strides(0,64,0,1):fixed lse"),
    CASE("last_query_sees_last_key",
         "q=[1,2,1,8]:values(0) k=[1,3,1,8]:fixed v=[1,3,1,1]:values(2,4,9) causal=true "
         "out:expect(3,5) lse:expect(0.693147,1.098612)"),
    CASE(
        "masked_row",
        TENSORS(
            "1,2,1", "1,3,1", 8,
            8) "mask=bool[2,3]:values(1,0,1,0,0,0) out:expect(0):from(8) lse:expect(-inf):from(1)"),
    CASE("no_finite_logit",
         TENSORS("1,2,1", "1,3,1", 8, 8) "mask=[3]:values(-inf) out:expect(0) lse:expect(-inf)"),
    CASE("lowest_mask", "q=[1,2,1,8]:fixed k=[1,2,1,8]:fixed v=[1,2,1,1]:values(2,4) "
                        "mask=f32[2,2]:values(0,-3.4e38,-3.4e38,-3.4e38) out:expect(2,3)"),
    CASE("very_negative_logit", "q=[1,1,1,64]:values(-937.5) k=[1,1,1,64]:values(1) "
                                "v=[1,1,1,64]:values(1) scale=1 out:expect(1)"),
    FLAGGED_CASE(DP_CASE_LARGE, "large",
                 DENSE(3, 2, 2, 8, 1, 64, 64) "@rows(2100000) @dtypes(bf16)"),
    BENCHMARK("causal",
              "q=[4,{4096},32,128] k=[4,{4096},32,128] v=[4,{4096},32,128] causal=true lse"),
    BENCHMARK("decode", "q=[4,1,32,128] k=[4,{8192},8,128] v=[4,{8192},8,128]"),
    BENCHMARK(
        "tokens_128k",
        "q=[1,{131072},4,128] k=[1,{131072},1,128] v=[1,{131072},1,128] causal=true @dtypes(bf16)"),
};

static const dp_op_case attention_varlen_cases[] = {
    PACKED_CASES,
    CASE("stale_keys",
         "q=[3,2,8]:fixed k=[9,1,8]:put(40,72,nan):fixed v=[9,1,8]:put(40,72,nan):fixed "
         "cu_seqlens_q=i32[2]:values(0,3) cu_seqlens_k=i32[2]:values(0,5)"),
    BENCHMARK("causal", "q=[{16384},32,128] k=[{16384},8,128] v=[{16384},8,128] " BENCHMARK_SUMS
                        "causal=true lse"),
};

#endif
