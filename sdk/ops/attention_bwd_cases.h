/* The cases of attention_bwd.c. The gradients are defined for any out and lse, so those are
 * random too. */
#ifndef DP_OPS_ATTENTION_BWD_CASES_H
#define DP_OPS_ATTENTION_BWD_CASES_H

#include "attention_shapes.h"

#define TENSORS(queries, keys, D, Dv)                                                              \
    "dout=[" queries "," #Dv "]:fixed q=[" queries "," #D "]:fixed k=[" keys "," #D                \
    "]:fixed v=[" keys "," #Dv "]:fixed out=[" queries "," #Dv "]:fixed "
#define LSE_OF(shape) "lse=f32[" shape "]:uniform(4,6):fixed "
#define DENSE(B, S, T, Hq, Hkv, D, Dv)                                                             \
    TENSORS(#B "," #S "," #Hq, #B "," #T "," #Hkv, D, Dv) LSE_OF(#B "," #Hq "," #S)
#define PACKED(N, M, Hq, Hkv, D, Dv) TENSORS(#N "," #Hq, #M "," #Hkv, D, Dv) LSE_OF(#Hq "," #N)

static const dp_op_case attention_bwd_cases[] = {
    DENSE_CASES,
    CASE("dout_of_a_sum",
         "dout=[1,5,2,64]:strides(0,0,0,0):fixed q=[1,5,2,64]:strides(640,64,320,1):fixed "
         "k=[1,7,2,64]:strides(896,64,448,1):fixed v=[1,7,2,64]:fixed out=[1,5,2,64]:fixed " LSE_OF(
             "1,2,5")),
    CASE("two_equal_logits",
         "dout=[1,1,1,1]:values(1) q=[1,1,1,2]:values(1,1) k=[1,2,1,2]:values(1,-1,-3,3) "
         "v=[1,2,1,1]:values(2,4) out=[1,1,1,1]:values(3) lse=f32[1,1,1]:values(0.69314718) "
         "scale=1 dq:expect(-2,2) dk:expect(-0.5,-0.5,0.5,0.5) dv:expect(0.5)"),
    CASE("masked_rows",
         TENSORS("1,2,1", "1,3,1", 8, 8) "lse=f32[1,1,2]:values(-inf) mask=[3]:values(-inf) "
                                         "dq:expect(0) dk:expect(0) dv:expect(0)"),
    CASE("blind_rows",
         TENSORS("1,5,1", "1,3,1", 64, 64) "lse=f32[1,1,5]:values(-inf,-inf,3,4,5) causal=true"),
    CASE("very_negative_logit",
         "dout=[1,1,1,64]:values(1) q=[1,1,1,64]:values(-1024) k=[1,1,1,64]:values(1) "
         "v=[1,1,1,64]:values(1) out=[1,1,1,64]:values(1) lse=f32[1,1,1]:values(-65536) scale=1 "
         "dq:expect(0) dk:expect(0)"),
    FLAGGED_CASE(DP_CASE_LARGE, "large",
                 DENSE(3, 2, 1, 8, 1, 64, 8) "@rows(2100000) @dtypes(bf16)"),
    BENCHMARK("causal",
              "dout=[4,{4096},32,128] q=[4,{4096},32,128] k=[4,{4096},32,128] v=[4,{4096},32,128] "
              "out=[4,{4096},32,128] lse=f32[4,32,{4096}]:uniform(8,9) causal=true"),
};

static const dp_op_case attention_varlen_bwd_cases[] = {
    PACKED_CASES,
    CASE("stale_rows", "dout=[4,1,8]:put(24,32,nan):fixed q=[4,1,8]:put(24,32,nan):fixed "
                       "k=[9,1,8]:put(40,72,nan):fixed v=[9,1,8]:put(40,72,nan):fixed "
                       "out=[4,1,8]:put(24,32,nan):fixed lse=f32[1,4]:values(3,4,5,nan) "
                       "cu_seqlens_q=i32[2]:values(0,3) cu_seqlens_k=i32[2]:values(0,5)"),
    BENCHMARK("causal",
              "dout=[{16384},32,128] q=[{16384},32,128] k=[{16384},8,128] v=[{16384},8,128] "
              "out=[{16384},32,128] lse=f32[32,{16384}]:uniform(8,9) " BENCHMARK_SUMS
              "causal=true"),
};

#endif
