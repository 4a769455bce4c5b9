/* The cases of conv_transpose. "last" is channels-last. What meets padding is :fixed, since a
 * kernel may multiply it by zero or pass it over. */
#ifndef DP_OPS_CONV_TRANSPOSE_CASES_H
#define DP_OPS_CONV_TRANSPOSE_CASES_H

#include "define.h"

static const dp_op_case transpose_cases[] = {
    CASE("small", "x=[2,3,4,5] weight=[3,4,3,3]:constant:fixed bias=[4] strides=2 paddings=1 "
                  "output_paddings=1"),
    CASE("known", "x=[1,1,1,2]:values(1,10) weight=[1,1,1,3]:values(1,2,3) strides=2 "
                  "out:expect(1,2,13,20,30)"),
    CASE("unit_stride", "x=[2,5,5,4] weight=[5,7,3,2]:constant:fixed"),
    CASE("pointwise", "x=[2,24,4,4] weight=[24,16,1,1]:constant bias=[16]"),
    CASE("doubling_last",
         "x=[2,32,4,4]:strides(512,1,128,32) weight=[32,16,2,2]:strides(64,1,32,16):constant:fixed "
         "bias=[16] strides=2 out:strides(1024,1,128,16)"),
    CASE(
        "overlapping_last",
        "x=[1,16,5,5]:strides(400,1,80,16) weight=[16,32,4,4]:strides(512,1,128,32):constant:fixed "
        "bias=[32] strides=2 paddings=1 out:strides(3200,1,320,32)"),
    CASE("last_odd",
         "x=[1,5,4,3]:strides(60,1,15,5) weight=[5,7,3,3]:strides(63,1,21,7):constant:fixed "
         "bias=[7] strides=1,2 out:strides(294,1,49,7)"),
    CASE("gaps",
         "x=[1,4,3,4] weight=[4,10,2,2]:constant:fixed bias=[10] strides=3,4 output_paddings=2,1"),
    CASE("dilated", "x=[1,4,4,5] weight=[4,9,3,3]:constant:fixed bias=[9] strides=1,2 paddings=1 "
                    "output_paddings=1,0 dilations=2"),
    CASE("asymmetric",
         "x=[2,8,4,4] weight=[8,8,3,3]:constant:fixed bias=[8] strides=2 paddings=0,1,2,0"),
    CASE("groups", "x=[2,6,4,4] weight=[6,9,3,3]:constant:fixed bias=[27] strides=2 groups=3"),
    CASE("depthwise_last", "x=[1,16,5,5]:strides(400,1,80,16) weight=[16,1,4,4]:constant:fixed "
                           "bias=[16] strides=2 paddings=1 groups=16 out:strides(1600,1,160,16)"),
    CASE("volume", "x=[2,3,3,4,2] weight=[3,4,2,3,2]:constant:fixed bias=[4] strides=2,1,3 "
                   "paddings=0,1,0 output_paddings=1,0,2"),
    CASE("volume_last", "x=[1,16,3,3,3]:strides(432,1,144,48,16) "
                        "weight=[16,16,3,3,3]:strides(432,1,144,48,16):constant:fixed bias=[16] "
                        "strides=2 paddings=1 output_paddings=1 out:strides(3456,1,576,96,16)"),
    CASE("volume_groups", "x=[1,4,3,2,3] weight=[4,9,2,2,2]:constant:fixed bias=[18] "
                          "paddings=1,0,0,1,0,0 dilations=2,1,2 groups=2"),
    CASE("no_samples", "x=[0,3,4,4] weight=[3,4,3,3]:constant:fixed bias=[4]"),
    CASE("no_inputs", "x=[2,0,3,3] weight=[0,4,2,2]:constant:fixed bias=[4] strides=2"),
    CASE("no_outputs", "x=[2,3,4,4] weight=[3,0,3,3]:constant:fixed bias=[0]"),
    FLAGGED_CASE(DP_CASE_EXACT, "small_integers",
                 "x=[1,32,4,4]:integers(-4,4):strides(512,1,128,32) "
                 "weight=[32,16,3,3]:integers(-4,4):strides(144,1,48,16):constant:fixed "
                 "bias=[16]:integers(-4,4) strides=2 paddings=1 out:strides(784,1,112,16)"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "x=[3,2,64,64] weight=[2,2,2,2]:constant:fixed bias=[2] strides=2 @rows(65600) "
                 "@dtypes(bf16)"),
    BENCHMARK("decoder", "x=[{64},256,28,28]:strides(200704,1,7168,256) "
                         "weight=[256,128,4,4]:strides(2048,1,512,128):constant bias=[128] "
                         "strides=2 paddings=1 out:strides(401408,1,7168,128)"),
    BENCHMARK("decoder_volume",
              "x=[{8},64,32,32,32] weight=[64,32,2,2,2]:constant bias=[32] strides=2"),
};

#endif
