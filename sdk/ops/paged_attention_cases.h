/* The conformance cases of paged_attention. */
#ifndef DP_OPS_PAGED_ATTENTION_CASES_H
#define DP_OPS_PAGED_ATTENTION_CASES_H

#include "define.h"

/* A tiled kernel multiplies the values that a query cannot see by 0, so a NaN among a sequence's
 * own may spread; and it may treat logits of -inf as a mask. Neither is put to the test. */
#define QUERIES(tensor) "q=" tensor ":no_infinity "
#define CACHES(tensor) "k_cache=" tensor ":fixed v_cache=" tensor ":fixed "

static const dp_op_case attention_cases[] = {
    CASE("small",
         QUERIES("[4,4,16]")
             CACHES("[7,2,4,16]") "block_tables=i32[2,3]:distinct(0,6) "
                                  "cu_seqlens_q=i32[3]:values(0,3,4) kv_lens=i32[2]:values(7,10)"),
    CASE("decode_64",
         QUERIES("[1,9,64]")
             CACHES("[11,3,16,64]") "block_tables=i32[1,10]:distinct(0,10) "
                                    "cu_seqlens_q=i32[2]:values(0,1) kv_lens=i32[1]:values(150)"),
    CASE("decode_128",
         QUERIES("[3,8,128]") CACHES(
             "[22,2,16,128]") "block_tables=i32[3,7]:distinct(0,21) "
                              "cu_seqlens_q=i32[4]:values(0,1,2,3) kv_lens=i32[3]:values(1,64,97)"),
    CASE("decode_80",
         QUERIES("[2,2,80]") CACHES(
             "[7,2,32,80]") "block_tables=i32[2,3]:distinct(0,6) cu_seqlens_q=i32[3]:values(0,1,2) "
                            "kv_lens=i32[2]:values(33,70) scale=0.3"),
    CASE("decode_256",
         QUERIES("[1,2,256]")
             CACHES("[4,1,16,256]") "block_tables=i32[1,3]:distinct(0,3) "
                                    "cu_seqlens_q=i32[2]:values(0,1) kv_lens=i32[1]:values(40)"),
    CASE("one_cache_head",
         QUERIES("[3,16,64]") CACHES(
             "[9,1,16,64]") "block_tables=i32[2,4]:distinct(0,8) cu_seqlens_q=i32[3]:values(0,1,3) "
                            "kv_lens=i32[2]:values(50,19)"),
    CASE("long_decode",
         QUERIES("[1,4,128]")
             CACHES("[34,1,64,128]") "block_tables=i32[1,33]:distinct(0,33) "
                                     "cu_seqlens_q=i32[2]:values(0,1) kv_lens=i32[1]:values(2100)"),
    CASE("longest_decode",
         QUERIES("[1,2,16]") CACHES(
             "[1027,1,16,16]") "block_tables=i32[1,1026]:distinct(0,1026) "
                               "cu_seqlens_q=i32[2]:values(0,1) kv_lens=i32[1]:values(16411)"),
    CASE("many_sequences",
         QUERIES("[40,2,32]") CACHES(
             "[121,1,8,32]") "block_tables=i32[40,3]:distinct(0,120) "
                             "cu_seqlens_q=i32[41]:ramp(0,1) kv_lens=i32[40]:integers(1,24)"),
    CASE("prefill_64",
         QUERIES("[150,3,64]")
             CACHES("[11,1,16,64]") "block_tables=i32[1,10]:distinct(0,10) "
                                    "cu_seqlens_q=i32[2]:values(0,150) kv_lens=i32[1]:values(150)"),
    CASE("prefill_128",
         QUERIES("[70,4,128]")
             CACHES("[6,2,16,128]") "block_tables=i32[1,5]:distinct(0,5) "
                                    "cu_seqlens_q=i32[2]:values(0,70) kv_lens=i32[1]:values(70)"),
    CASE("prefill_80",
         QUERIES("[35,2,80]")
             CACHES("[4,2,16,80]") "block_tables=i32[1,3]:distinct(0,3) "
                                   "cu_seqlens_q=i32[2]:values(0,35) kv_lens=i32[1]:values(35)"),
    CASE("continued_prefill",
         QUERIES("[40,2,128]")
             CACHES("[11,1,32,128]") "block_tables=i32[1,10]:distinct(0,10) "
                                     "cu_seqlens_q=i32[2]:values(0,40) kv_lens=i32[1]:values(300)"),
    CASE("mixed",
         QUERIES("[43,4,64]") CACHES("[31,2,16,64]") "block_tables=i32[5,6]:distinct(0,30) "
                                                     "cu_seqlens_q=i32[6]:values(0,1,38,38,42,43) "
                                                     "kv_lens=i32[5]:values(90,37,0,66,1)"),
    CASE("drafts",
         QUERIES("[7,4,32]") CACHES(
             "[29,1,16,32]") "block_tables=i32[2,14]:distinct(0,28) "
                             "cu_seqlens_q=i32[3]:values(0,5,7) kv_lens=i32[2]:values(210,66)"),
    CASE("one_long_among_short",
         QUERIES("[6,6,16]") CACHES("[145,1,64,16]") "block_tables=i32[6,24]:distinct(0,144) "
                                                     "cu_seqlens_q=i32[7]:ramp(0,1) "
                                                     "kv_lens=i32[6]:values(5,70,1500,1,200,64)"),
    CASE("chunk_of_long_prompt",
         QUERIES("[33,2,8]")
             CACHES("[6,1,128,8]") "block_tables=i32[1,5]:distinct(0,5) "
                                   "cu_seqlens_q=i32[2]:values(0,33) kv_lens=i32[1]:values(530)"),
    CASE("odd",
         QUERIES("[9,3,37]") CACHES(
             "[16,3,5,37]") "block_tables=i32[3,5]:distinct(0,15) "
                            "cu_seqlens_q=i32[4]:values(0,6,7,9) kv_lens=i32[3]:values(11,23,2)"),
    CASE("pages_of_1",
         QUERIES("[3,2,64]")
             CACHES("[81,1,1,64]") "block_tables=i32[2,40]:distinct(0,80) "
                                   "cu_seqlens_q=i32[3]:values(0,2,3) kv_lens=i32[2]:values(9,40)"),
    CASE("sharp",
         QUERIES("[21,2,64]") CACHES("[19,1,16,64]") "block_tables=i32[2,9]:distinct(0,18) "
                                                     "cu_seqlens_q=i32[3]:values(0,20,21) "
                                                     "kv_lens=i32[2]:values(60,130) scale=4"),
    CASE("negative_scale",
         QUERIES("[19,2,64]") CACHES("[7,1,16,64]") "block_tables=i32[2,3]:distinct(0,6) "
                                                    "cu_seqlens_q=i32[3]:values(0,18,19) "
                                                    "kv_lens=i32[2]:values(18,40) scale=-0.25"),
    CASE("padding_rows",
         QUERIES("[7,2,64]") CACHES(
             "[5,1,16,64]") "block_tables=i32[2,2]:distinct(0,4) cu_seqlens_q=i32[3]:values(0,2,3) "
                            "kv_lens=i32[2]:values(5,20) out:expect(0):from(384)"),
    CASE("no_sequences",
         QUERIES("[2,2,16]") CACHES(
             "[1,1,4,16]") "block_tables=i32[0,1]:distinct(0,0) cu_seqlens_q=i32[1]:values(0) "
                           "kv_lens=i32[0]:values(0) out:expect(0)"),
    CASE("no_tokens", QUERIES("[0,2,16]") CACHES(
                          "[2,1,4,16]") "block_tables=i32[1,1]:distinct(0,1) "
                                        "cu_seqlens_q=i32[2]:values(0,0) kv_lens=i32[1]:values(3)"),
    CASE("unneeded_entries",
         QUERIES("[18,2,64]") CACHES(
             "[3,1,16,64]") "block_tables=i32[2,3]:values(2,-1,999999,0,1,-7) "
                            "cu_seqlens_q=i32[3]:values(0,1,18) kv_lens=i32[2]:values(16,20)"),
    CASE("stale_decode", QUERIES("[1,2,64]") CACHES(
                             "[3,1,16,64]:put(1344,3072,nan)") "block_tables=i32[1,3]:ramp(0,1) "
                                                               "cu_seqlens_q=i32[2]:values(0,1) "
                                                               "kv_lens=i32[1]:values(21)"),
    CASE("stale_prefill", QUERIES("[21,2,64]") CACHES(
                              "[3,1,16,64]:put(1344,3072,nan)") "block_tables=i32[1,3]:ramp(0,1) "
                                                                "cu_seqlens_q=i32[2]:values(0,21) "
                                                                "kv_lens=i32[1]:values(21)"),
    CASE("stale_chunk", QUERIES("[37,2,64]") CACHES(
                            "[3,1,16,64]:put(2368,3072,nan)") "block_tables=i32[1,3]:ramp(0,1) "
                                                              "cu_seqlens_q=i32[2]:values(0,37) "
                                                              "kv_lens=i32[1]:values(37)"),
    CASE("very_negative_logit",
         QUERIES("[1,1,64]:values(-937.5)")
             CACHES("[2,1,16,64]:values(1)") "block_tables=i32[1,1]:distinct(0,1) "
                                             "cu_seqlens_q=i32[2]:values(0,1) "
                                             "kv_lens=i32[1]:values(1) scale=1 out:expect(1)"),
    CASE("no_finite_logit",
         "q=[41,1,64]:values(1):fixed k_cache=[3,1,16,64]:values(-inf):fixed "
         "v_cache=[3,1,16,64]:fixed block_tables=i32[2,3]:values(0,1,2) "
         "cu_seqlens_q=i32[3]:values(0,40,41) kv_lens=i32[2]:values(40,7) out:expect(0)"),
    CASE("page_too_large",
         QUERIES("[1,2,64]") CACHES(
             "[2,1,16,64]") "block_tables=i32[1,2]:values(0,2) cu_seqlens_q=i32[2]:values(0,1) "
                            "kv_lens=i32[1]:values(20) @fault(index)"),
    CASE("page_negative",
         QUERIES("[20,2,64]") CACHES(
             "[2,1,16,64]") "block_tables=i32[1,2]:values(-1,0) cu_seqlens_q=i32[2]:values(0,20) "
                            "kv_lens=i32[1]:values(20) @fault(index)"),
    CASE("page_of_prefill_outside",
         QUERIES("[40,2,16]") CACHES("[3,1,16,16]") "block_tables=i32[1,3]:values(1,0,3) "
                                                    "cu_seqlens_q=i32[2]:values(0,40) "
                                                    "kv_lens=i32[1]:values(40) @fault(index)"),
    CASE("longer_than_table",
         QUERIES("[1,2,64]") CACHES(
             "[3,1,16,64]") "block_tables=i32[1,2]:distinct(0,2) cu_seqlens_q=i32[2]:values(0,1) "
                            "kv_lens=i32[1]:values(33) @fault(length)"),
    CASE("shorter_than_new_tokens",
         QUERIES("[3,2,64]") CACHES(
             "[2,1,16,64]") "block_tables=i32[1,1]:distinct(0,1) cu_seqlens_q=i32[2]:values(0,3) "
                            "kv_lens=i32[1]:values(2) @fault(length)"),
    CASE("sums_past_q",
         QUERIES("[3,2,64]") CACHES(
             "[2,1,16,64]") "block_tables=i32[1,1]:distinct(0,1) cu_seqlens_q=i32[2]:values(0,5) "
                            "kv_lens=i32[1]:values(9) @fault(length)"),
    CASE("sums_fall",
         QUERIES("[3,2,64]") CACHES(
             "[3,1,16,64]") "block_tables=i32[2,1]:distinct(0,2) cu_seqlens_q=i32[3]:values(0,3,2) "
                            "kv_lens=i32[2]:values(9,9) @fault(length)"),
    CASE("sums_not_from_0",
         QUERIES("[3,2,64]") CACHES(
             "[2,1,16,64]") "block_tables=i32[1,1]:distinct(0,1) cu_seqlens_q=i32[2]:values(1,3) "
                            "kv_lens=i32[1]:values(9) @fault(length)"),
    BENCHMARK("decode_8b", "q=[1,32,128] k_cache=[{512},8,16,128] v_cache=[{512},8,16,128] "
                           "block_tables=i32[1,{512}]:distinct(0,{511}) "
                           "cu_seqlens_q=i32[2]:values(0,1) kv_lens=i32[1]:values({8192})"),
    BENCHMARK("batch_8b", "q=[16,32,128] k_cache=[{2048},8,16,128] v_cache=[{2048},8,16,128] "
                          "block_tables=i32[16,{128}]:distinct(0,{2047}) "
                          "cu_seqlens_q=i32[17]:ramp(0,1) kv_lens=i32[16]:values({2048})"),
    BENCHMARK("prefill_8b", "q=[{4096},32,128] k_cache=[{256},8,16,128] v_cache=[{256},8,16,128] "
                            "block_tables=i32[1,{256}]:distinct(0,{255}) "
                            "cu_seqlens_q=i32[2]:values(0,{4096}) kv_lens=i32[1]:values({4096})"),
};

#endif
