/* The cases that attention shares with its gradient. The file that uses a list says how
 * DENSE(B, S, T, Hq, Hkv, D, Dv) and PACKED(N, M, Hq, Hkv, D, Dv) become tensors. */
#ifndef DP_OPS_ATTENTION_SHAPES_H
#define DP_OPS_ATTENTION_SHAPES_H

#include "define.h"

#define DENSE_CASES                                                                                \
    CASE("small", DENSE(2, 5, 7, 4, 2, 16, 16)),                                                   \
        CASE("causal", DENSE(2, 9, 9, 2, 2, 8, 8) "causal=true"),                                  \
        CASE("odd", DENSE(2, 3, 11, 3, 1, 13, 7) "causal=true scale=0.4"),                         \
        CASE("more_queries_than_keys", DENSE(1, 70, 5, 2, 1, 8, 8) "causal=true"),                 \
        CASE("wide_values", DENSE(1, 6, 9, 2, 2, 8, 72) "scale=-0.25"),                            \
        CASE("head_80", DENSE(1, 5, 19, 1, 1, 80, 80) "causal=true"),                              \
        CASE("head_192_128", DENSE(1, 4, 10, 2, 1, 192, 128) "@dtypes(f32,bf16)"),                 \
        CASE("head_256", DENSE(1, 35, 37, 1, 1, 256, 256) "causal=true @dtypes(f32,f16)"),         \
        CASE("head_300", DENSE(1, 3, 5, 1, 1, 300, 260) "@dtypes(f32)"),                           \
        CASE("bool_mask", DENSE(2, 6, 21, 2, 1, 8, 8) "mask=bool[2,2,6,21]:integers(0,1)"),        \
        CASE("padding_mask", DENSE(2, 5, 70, 2, 2, 4,                                              \
                                   4) "mask=bool[2,1,1,70]:values(1):put(70,136,0) causal=true"),  \
        CASE("additive_mask", DENSE(2, 6, 21, 2, 1, 8, 8) "mask=[6,21]:put(30,50,-inf):fixed"),    \
        CASE("f32_mask", DENSE(2, 6, 9, 4, 2, 8, 8) "mask=f32[4,1,9]:fixed causal=true"),          \
        CASE("mask_of_rows", DENSE(1, 4, 9, 2, 1, 8, 8) "mask=bool[4,1]:values(1,0,1,1)"),         \
        CASE("mask_of_rank_0", DENSE(1, 3, 4, 1, 1, 8, 8) "mask=f32[]:values(-1)"),                \
        CASE("masked_tiles",                                                                       \
             DENSE(1, 140, 150, 2, 1, 16,                                                          \
                   16) "mask=bool[140,150]:integers(0,1) causal=true @dtypes(f32,bf16)"),          \
        CASE("tiles_f32", DENSE(1, 150, 290, 2, 1, 72, 40) "causal=true @dtypes(f32)"),            \
        CASE("full_64", DENSE(2, 75, 75, 2, 2, 64, 64) "@dtypes(f16)"),                            \
        CASE("causal_64", DENSE(1, 150, 150, 4, 2, 64, 64) "causal=true @dtypes(bf16)"),           \
        CASE("full_128", DENSE(1, 40, 100, 2, 1, 128, 128) "@dtypes(bf16)"),                       \
        CASE("causal_128", DENSE(1, 70, 70, 1, 1, 128, 128) "causal=true @dtypes(f16,bf16)"),      \
        CASE("continued_128", DENSE(1, 33, 135, 2, 1, 128, 128) "causal=true @dtypes(bf16)"),      \
        CASE("decode", DENSE(2, 1, 150, 4, 1, 64, 64) "causal=true @dtypes(f32,bf16)"),            \
        CASE("long_keys", DENSE(1, 3, 1100, 2, 1, 8, 8) "causal=true @dtypes(f32,f16)"),           \
        CASE("long_queries", DENSE(1, 700, 6, 2, 1, 8, 8) "@dtypes(f32)"),                         \
        CASE("no_keys", DENSE(1, 3, 0, 2, 1, 8, 8)),                                               \
        CASE("no_queries", DENSE(1, 0, 3, 2, 1, 8, 8)),                                            \
        CASE("no_batch", DENSE(0, 2, 3, 2, 1, 8, 8)),                                              \
        CASE("no_heads", DENSE(1, 2, 3, 0, 1, 8, 8)),                                              \
        CASE("no_depth", DENSE(1, 2, 3, 2, 1, 0, 8)), CASE("no_width", DENSE(1, 2, 3, 2, 1, 8, 0))

#define PACKED_CASES                                                                               \
    CASE("small",                                                                                  \
         PACKED(7, 12, 4, 2, 16,                                                                   \
                16) "cu_seqlens_q=i32[3]:values(0,3,7) cu_seqlens_k=i32[3]:values(0,5,12)"),       \
        CASE("causal",                                                                             \
             PACKED(20, 20, 2, 1, 8, 8) "cu_seqlens_q=i32[4]:values(0,1,12,20) "                   \
                                        "cu_seqlens_k=i32[4]:values(0,1,12,20) causal=true"),      \
        CASE("odd", PACKED(14, 15, 3, 1, 13,                                                       \
                           7) "cu_seqlens_q=i32[5]:values(0,2,2,5,14) "                            \
                              "cu_seqlens_k=i32[5]:values(0,7,11,11,15) causal=true scale=0.4"),   \
        CASE(                                                                                      \
            "tiles",                                                                               \
            PACKED(                                                                                \
                220, 300, 2, 1, 32,                                                                \
                32) "cu_seqlens_q=i32[5]:values(0,1,140,150,220) "                                 \
                    "cu_seqlens_k=i32[5]:values(0,70,209,210,300) causal=true @dtypes(f32,bf16)"), \
        CASE("head_64",                                                                            \
             PACKED(100, 100, 2, 1, 64,                                                            \
                    64) "cu_seqlens_q=i32[3]:values(0,30,100) "                                    \
                        "cu_seqlens_k=i32[3]:values(0,30,100) causal=true @dtypes(f16)"),          \
        CASE("head_128",                                                                           \
             PACKED(50, 90, 2, 2, 128, 128) "cu_seqlens_q=i32[3]:values(0,9,50) "                  \
                                            "cu_seqlens_k=i32[3]:values(0,70,90) @dtypes(bf16)"),  \
        CASE("many_sequences",                                                                     \
             PACKED(300, 600, 1, 1, 4, 4) "cu_seqlens_q=i32[301]:ramp(0,1) "                       \
                                          "cu_seqlens_k=i32[301]:ramp(0,2) @dtypes(f32)"),         \
        CASE("long_keys",                                                                          \
             PACKED(3, 1100, 2, 1, 8,                                                              \
                    8) "cu_seqlens_q=i32[3]:values(0,1,3) "                                        \
                       "cu_seqlens_k=i32[3]:values(0,1000,1100) causal=true @dtypes(f32)"),        \
        CASE("padding_rows",                                                                       \
             PACKED(80, 75, 2, 1, 8,                                                               \
                    8) "cu_seqlens_q=i32[3]:values(0,2,5) cu_seqlens_k=i32[3]:values(0,4,6)"),     \
        CASE("no_sequences",                                                                       \
             PACKED(2, 3, 2, 1, 8,                                                                 \
                    8) "cu_seqlens_q=i32[1]:values(0) cu_seqlens_k=i32[1]:values(0)"),             \
        CASE("no_tokens",                                                                          \
             PACKED(0, 0, 2, 1, 8,                                                                 \
                    8) "cu_seqlens_q=i32[2]:values(0,0) cu_seqlens_k=i32[2]:values(0,0)"),         \
        CASE("bounded",                                                                            \
             PACKED(20, 30, 2, 1, 8,                                                               \
                    8) "cu_seqlens_q=i32[3]:values(0,3,7) "                                        \
                       "cu_seqlens_k=i32[3]:values(0,5,8) max_seqlen_q=4 max_seqlen_k=5"),         \
        CASE("too_many_queries",                                                                   \
             PACKED(7, 8, 2, 1, 8,                                                                 \
                    8) "cu_seqlens_q=i32[3]:values(0,3,7) "                                        \
                       "cu_seqlens_k=i32[3]:values(0,5,8) max_seqlen_q=3 @fault(length)"),         \
        CASE("too_many_keys",                                                                      \
             PACKED(7, 8, 2, 1, 8,                                                                 \
                    8) "cu_seqlens_q=i32[3]:values(0,3,7) "                                        \
                       "cu_seqlens_k=i32[3]:values(0,5,8) max_seqlen_k=4 @fault(length)"),         \
        CASE("sums_past_q",                                                                        \
             PACKED(3, 4, 2, 1, 8, 8) "cu_seqlens_q=i32[2]:values(0,4) "                           \
                                      "cu_seqlens_k=i32[2]:values(0,4) @fault(length)"),           \
        CASE("sums_past_k",                                                                        \
             PACKED(3, 4, 2, 1, 8, 8) "cu_seqlens_q=i32[2]:values(0,3) "                           \
                                      "cu_seqlens_k=i32[2]:values(0,1000000) @fault(length)"),     \
        CASE("sums_fall",                                                                          \
             PACKED(3, 4, 2, 1, 8, 8) "cu_seqlens_q=i32[3]:values(0,3,2) "                         \
                                      "cu_seqlens_k=i32[3]:values(0,2,4) @fault(length)"),         \
        CASE("sums_negative",                                                                      \
             PACKED(3, 4, 2, 1, 8, 8) "cu_seqlens_q=i32[3]:values(0,1,3) "                         \
                                      "cu_seqlens_k=i32[3]:values(0,-1000000,4) @fault(length)"),  \
        CASE("sums_not_from_0",                                                                    \
             PACKED(3, 4, 2, 1, 8, 8) "cu_seqlens_q=i32[2]:values(1,3) "                           \
                                      "cu_seqlens_k=i32[2]:values(0,4) @fault(length)")

#define BENCHMARK_SUMS                                                                             \
    "cu_seqlens_q=i32[9]:ramp(0,{2048}) cu_seqlens_k=i32[9]:ramp(0,{2048}) "                       \
    "max_seqlen_q={2048} max_seqlen_k={2048} "

#endif
