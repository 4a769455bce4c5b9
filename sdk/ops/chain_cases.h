/* The cases of elementwise_chain. gpu/chain/program.h explains the digits, and each program follows
 * its formula. A kernel may compile each case and layout anew, so most have one dtype. */
#ifndef DP_OPS_CHAIN_CASES_H
#define DP_OPS_CHAIN_CASES_H

#include "define.h"

#define PROGRAM(steps) " encoding=1 program=" steps " "

/* tanh(x1·x2 + x3) */
#define AFFINE PROGRAM("4500010200,4300110300,2900120000")
/* t = x1·x3 + x2; maximum(t·sigmoid(t) − x2, x4)·exp(x3) */
#define EIGHT                                                                                      \
    PROGRAM("4500010300,4300110200,4000120000,4500121300,4400140200,5000150400,1900030000,"        \
            "4500161700")
/* A reduction of (x1 − x2)², given its operator and its last four digits. */
#define SQUARES(op, end) PROGRAM("4400010200,4910110000," op "0012" end)
#define SUM_OF_SQUARES SQUARES("66", "0100")

static const dp_op_case chain_cases[] = {
    CASE("small", "x1=[5,67] x2=[5,67] x3=0.5" AFFINE),
    CASE("eight",
         "x1=[4,256]:no_infinity x2=[4,256]:no_infinity x3=0.7 x4=-1" EIGHT "@dtypes(f32,bf16)"),
    CASE("row_and_column", "x1=[7,48] x2=[48] x3=[7,1]" AFFINE "@dtypes(f16)"),
    CASE("channel", "x1=[2,3,5,7] x2=[3,1,1] x3=[]" AFFINE "@dtypes(f32)"),
    CASE("outer", "x1=[3,1,5,1] x2=[4,1,9] x3=[9]" AFFINE "@dtypes(bf16)"),
    CASE("mixed", "x1=f16[3,80] x2=bf16[3,80] x3=f32[80]" AFFINE "@dtypes(f32,bf16)"),
    CASE("scalar", "x1=[] x2=2 x3=[]" AFFINE "@dtypes(f32)"),
    CASE("empty", "x1=[0,5] x2=[5] x3=1" AFFINE "@dtypes(f32)"),
    /* (x1 + x2)·x2 */
    FLAGGED_CASE(DP_CASE_EXACT, "long",
                 "x1=[3,13339] x2=[3,13339]" PROGRAM("4300010200,4500110200") "@dtypes(bf16)"),
    /* expm1(x1) − x1, with the precision of f32 */
    CASE("precise", "x1=[256]:normal(0,0.3)" PROGRAM("2001010000,4401110100") "@dtypes(f16)"),
    /* x1 as f16, less x1 as bf16 */
    FLAGGED_CASE(DP_CASE_EXACT, "casts",
                 "x1=f32[256]" PROGRAM("202010000,203010000,4400111200") "@dtypes(f32)"),
    /* floor(x1·x2 + x1), rounding each step */
    FLAGGED_CASE(DP_CASE_EXACT, "rounded",
                 "x1=[512]:normal(0,9) x2=[512]" PROGRAM(
                     "4503010200,4303110100,3103120000") "@dtypes(bf16)"),
    /* where(x1 and x2 < x3, clip(x2, x4, x3), x1 as a float) */
    CASE("masked", "x1=bool[5,64]:integers(0,1) x2=[5,64] x3=[64] x4=-1" PROGRAM(
                       "5400020300,5800011100,6500020403,200010000,6400121314") "@dtypes(f32,f16)"),
    /* not (x1·x2 ≥ x3) */
    CASE("truths",
         "x1=[3,80] x2=[3,80] x3=0.25" PROGRAM("4500010200,5700110300,3800120000") "@dtypes(bf16)"),
    /* gelu_bwd(x1, gelu(x2)), both with `tanh`, cubed */
    CASE("variants", "x1=[160]:no_infinity x2=[160]:no_infinity" PROGRAM(
                         "4210020000,9610011100,4920120000") "@dtypes(f32)"),
    /* log(sin(x1)² + x2) */
    CASE("waves", "x1=[256]:normal(0,9) x2=1.5" PROGRAM(
                      "2300010000,4500111100,4300120200,2100130000") "@dtypes(bf16)"),
    CASE("sum", "x1=[5,67] x2=[5,67]" SUM_OF_SQUARES),
    CASE("mean", "x1=[3,4,64] x2=[3,1,1]" SQUARES("67", "0201") "@dtypes(bf16)"),
    CASE("max", "x1=[7,272] x2=[272]" SQUARES("69", "0100") "@dtypes(f16)"),
    CASE("min", "x1=[2,5,9] x2=[5,1]" SQUARES("70", "0300") "@dtypes(f32)"),
    CASE("short_rows", "x1=[701,3] x2=1" SUM_OF_SQUARES "@dtypes(f32)"),
    CASE("long_rows", "x1=[2,20008] x2=[2,1]" SUM_OF_SQUARES "@dtypes(bf16)"),
    CASE("over_an_operand", "x1=[24,24] x2=[24]" SUM_OF_SQUARES "@dtypes(f32)"),
    CASE("no_terms", "x1=[2,0] x2=1" SQUARES("67", "0100") "out:expect(nan) @dtypes(f32)"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "x1=[8,34816] x2=[34816] x3=1" AFFINE "@rows(65536) @dtypes(bf16)"),
    BENCHMARK("bandwidth", "x1=[{8192},8192] x2=[{8192},8192] x3=0.7 x4=-1" EIGHT),
    BENCHMARK("rows", "x1=[{16384},4096] x2=[{16384},4096]" SUM_OF_SQUARES),
};

#endif
