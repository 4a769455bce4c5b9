/* The cases of conv2d_bwd. "last" is channels-last. What meets padding is :fixed, since a
 * kernel may multiply it by zero or pass it over. */
#ifndef DP_OPS_CONV_BWD_CASES_H
#define DP_OPS_CONV_BWD_CASES_H

#include "define.h"

static const dp_op_case bwd_cases[] = {
    CASE("small",
         "dout=[2,4,6,7]:fixed x=[2,3,6,7] weight=[4,3,3,3]:fixed paddings=1 dx dweight dbias"),
    CASE("valid", "dout=[2,7,5,5] x=[2,5,7,6] weight=[7,5,3,2]:fixed dx dweight dbias"),
    CASE("dx_alone", "dout=[2,6,6,6] x=[2,4,6,6] weight=[6,4,3,3]:fixed paddings=1 dx"),
    CASE("dweight_alone", "dout=[2,6,4,4] x=[2,4,6,6] weight=[6,4,3,3]:fixed dweight"),
    CASE("dbias_alone", "dout=[3,37,9,9] x=[3,1,9,9] weight=[37,1,1,1] dbias"),
    CASE("last", "dout=[2,32,6,5]:strides(960,1,160,32):fixed x=[2,16,6,5]:strides(480,1,80,16) "
                 "weight=[32,16,3,3]:strides(144,1,48,16):fixed paddings=1 dx:strides(480,1,80,16) "
                 "dweight:strides(144,1,48,16) dbias"),
    CASE("last_odd", "dout=[2,7,7,6]:strides(294,1,42,7):fixed x=[2,5,7,6]:strides(210,1,30,5) "
                     "weight=[7,5,3,3]:strides(45,1,15,5):fixed paddings=1 dx:strides(210,1,30,5) "
                     "dweight:strides(45,1,15,5) dbias"),
    CASE("last_dout_only", "dout=[1,8,5,6]:strides(240,1,48,8):fixed x=[1,8,5,6] "
                           "weight=[8,8,3,3]:fixed paddings=1 dx dweight dbias"),
    CASE("tiles",
         "dout=[1,72,12,12]:strides(10368,1,864,72) x=[1,136,12,12]:strides(19584,1,1632,136) "
         "weight=[72,136,1,1] dx:strides(19584,1,1632,136) dweight dbias @dtypes(f32,bf16)"),
    CASE("pointwise", "dout=[2,40,5,8] x=[2,24,5,8] weight=[40,24,1,1] dx dweight dbias"),
    CASE("pointwise_strided",
         "dout=[2,16,4,4]:strides(256,1,64,16) x=[2,32,8,7]:strides(1792,1,224,32) "
         "weight=[16,32,1,1]:fixed strides=2 dx:strides(1792,1,224,32) dweight dbias"),
    CASE("strided", "dout=[2,8,5,3]:fixed x=[2,8,10,10] weight=[8,8,3,3]:fixed strides=2,3 "
                    "paddings=1,0 dx dweight dbias"),
    CASE("strided_last",
         "dout=[1,32,4,4]:strides(512,1,128,32):fixed x=[1,32,8,8]:strides(2048,1,256,32) "
         "weight=[32,32,3,3]:strides(288,1,96,32):fixed strides=2 paddings=1 "
         "dx:strides(2048,1,256,32) dweight:strides(288,1,96,32) dbias"),
    CASE("dilated", "dout=[1,6,5,4]:fixed x=[1,4,11,13] weight=[6,4,3,3]:fixed strides=2,4 "
                    "paddings=2 dilations=3,2 dx dweight dbias"),
    CASE("asymmetric", "dout=[2,8,3,3]:fixed x=[2,8,6,6] weight=[8,8,3,3]:fixed strides=2 "
                       "paddings=0,1,2,0 dx dweight dbias"),
    CASE("mostly_padding",
         "dout=[1,3,7,8]:fixed x=[1,2,2,1] weight=[3,2,2,2]:fixed paddings=3,4 dx dweight dbias"),
    CASE("far_apart", "dout=[1,3,3,3]:fixed x=[1,2,3,3] weight=[3,2,1,1]:fixed strides=2147483647 "
                      "paddings=2147483647 dx dweight dbias"),
    CASE("groups", "dout=[2,9,5,5]:fixed x=[2,6,5,5] weight=[9,2,3,3]:fixed paddings=1 groups=3 dx "
                   "dweight dbias"),
    CASE("groups_last",
         "dout=[1,64,5,6]:strides(1920,1,384,64):fixed x=[1,32,5,6]:strides(960,1,192,32) "
         "weight=[64,16,3,3]:strides(144,1,48,16):fixed paddings=1 groups=2 "
         "dx:strides(960,1,192,32) dweight:strides(144,1,48,16) dbias"),
    CASE("depthwise", "dout=[2,10,9,8]:fixed x=[2,5,9,8] weight=[10,1,3,3]:fixed paddings=1 "
                      "groups=5 dx dweight dbias"),
    CASE("depthwise_last", "dout=[2,32,4,4]:strides(512,1,128,32):fixed "
                           "x=[2,32,7,7]:strides(1568,1,224,32) weight=[32,1,3,3]:fixed strides=2 "
                           "paddings=1 groups=32 dx:strides(1568,1,224,32) dweight dbias"),
    CASE("stem", "dout=[1,32,7,7]:strides(1568,1,224,32):fixed x=[1,3,14,14]:strides(588,1,42,3) "
                 "weight=[32,3,7,7]:strides(147,1,21,3):fixed strides=2 paddings=3 "
                 "dx:strides(588,1,42,3) dweight:strides(147,1,21,3) dbias"),
    CASE("patches",
         "dout=[1,8,2,2] x=[1,3,32,32] weight=[8,3,16,16]:fixed strides=16 dx dweight dbias"),
    CASE("many_places", "dout=[5,10,23,23]:uniform(0,1) x=[5,2,24,24]:uniform(0,1) "
                        "weight=[10,2,2,2]:uniform(0,1):fixed dx dweight dbias"),
    CASE("no_samples", "dout=[0,4,3,3] x=[0,3,5,5] weight=[4,3,3,3]:fixed dx dweight dbias"),
    CASE("no_inputs", "dout=[2,4,3,3] x=[2,0,5,5] weight=[4,0,3,3]:fixed dx dweight dbias"),
    CASE("no_outputs", "dout=[2,0,3,3] x=[2,3,5,5] weight=[0,3,3,3]:fixed dx dweight dbias"),
    CASE("only_padding",
         "dout=[1,2,1,4]:fixed x=[1,2,0,3] weight=[2,2,2,2]:fixed paddings=1 dx dweight dbias"),
    FLAGGED_CASE(DP_CASE_EXACT, "small_integers",
                 "dout=[2,16,6,6]:integers(-4,4):strides(576,1,96,16):fixed "
                 "x=[2,16,6,6]:integers(-4,4):strides(576,1,96,16) "
                 "weight=[16,16,3,3]:integers(-4,4):strides(144,1,48,16):fixed paddings=1 "
                 "dx:strides(576,1,96,16) dweight:strides(144,1,48,16) dbias"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "dout=[3,2,128,128] x=[3,2,128,128] weight=[2,2,2,2]:fixed paddings=1,0,0,1 dx "
                 "@rows(65600) @dtypes(bf16)"),
    BENCHMARK(
        "wide_dx",
        "dout=[{64},256,56,56]:strides(802816,1,14336,256) "
        "x=[{64},256,56,56]:strides(802816,1,14336,256) "
        "weight=[256,256,3,3]:strides(2304,1,768,256) paddings=1 dx:strides(802816,1,14336,256)"),
    BENCHMARK("wide_dweight", "dout=[{64},256,56,56]:strides(802816,1,14336,256) "
                              "x=[{64},256,56,56]:strides(802816,1,14336,256) "
                              "weight=[256,256,3,3]:strides(2304,1,768,256) paddings=1 "
                              "dweight:strides(2304,1,768,256) dbias"),
    BENCHMARK("resnet_strided", "dout=[{64},128,28,28] x=[{64},128,56,56] weight=[128,128,3,3] "
                                "strides=2 paddings=1 dx dweight dbias"),
    BENCHMARK("mobile_depthwise",
              "dout=[{64},144,56,56]:strides(451584,1,8064,144) "
              "x=[{64},144,56,56]:strides(451584,1,8064,144) weight=[144,1,3,3] paddings=1 "
              "groups=144 dx:strides(451584,1,8064,144) dweight dbias"),
};

#endif
