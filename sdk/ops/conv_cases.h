/* The cases of conv2d and its fused form. "last" is channels-last. What meets padding is :fixed,
 * since a kernel may multiply it by zero or pass it over. */
#ifndef DP_OPS_CONV_CASES_H
#define DP_OPS_CONV_CASES_H

#include "define.h"

static const dp_op_case conv_cases[] = {
    CASE("small", "x=[2,3,6,7] weight=[4,3,3,3]:constant:fixed bias=[4] paddings=1"),
    CASE("known", "x=[1,1,3,3]:ramp(1,1) weight=[1,1,2,2]:values(1,2,3,4) bias=[1]:values(-1) "
                  "out:expect(36,46,66,76)"),
    CASE("valid", "x=[2,5,7,6] weight=[7,5,3,2]:constant"),
    CASE("last",
         "x=[2,16,6,5]:strides(480,1,80,16) weight=[32,16,3,3]:strides(144,1,48,16):constant:fixed "
         "bias=[32] paddings=1 out:strides(960,1,160,32)"),
    CASE("last_odd",
         "x=[2,5,7,6]:strides(210,1,30,5) weight=[7,5,3,3]:strides(45,1,15,5):constant:fixed "
         "bias=[7] paddings=1 out:strides(294,1,42,7)"),
    CASE("last_x_only",
         "x=[1,8,5,6]:strides(240,1,48,8) weight=[8,8,3,3]:constant:fixed bias=[8] paddings=1"),
    CASE("last_out_only",
         "x=[1,8,5,6] weight=[8,8,3,3]:constant:fixed bias=[8] paddings=1 out:strides(240,1,48,8)"),
    CASE("tiles", "x=[1,16,12,12] weight=[136,16,3,3]:constant:fixed bias=[136] paddings=1 "
                  "@dtypes(f32,bf16)"),
    CASE("tiles_last", "x=[3,64,7,7]:strides(3136,1,448,64) "
                       "weight=[72,64,3,3]:strides(576,1,192,64):constant:fixed paddings=1 "
                       "out:strides(3528,1,504,72) @dtypes(f16,bf16)"),
    CASE("pointwise", "x=[2,24,5,8] weight=[40,24,1,1]:constant bias=[40]"),
    CASE("pointwise_last", "x=[2,64,6,6]:strides(2304,1,384,64) weight=[64,64,1,1]:constant "
                           "bias=[64] out:strides(2304,1,384,64)"),
    CASE("pointwise_strided", "x=[2,32,7,7]:strides(1568,1,224,32) weight=[16,32,1,1]:constant "
                              "strides=2 out:strides(256,1,64,16)"),
    CASE("strided",
         "x=[2,8,9,10] weight=[8,8,3,3]:constant:fixed bias=[8] strides=2,3 paddings=1,0"),
    CASE("strided_last", "x=[1,32,9,9]:strides(2592,1,288,32) "
                         "weight=[32,32,3,3]:strides(288,1,96,32):constant:fixed bias=[32] "
                         "strides=2 paddings=1 out:strides(800,1,160,32)"),
    CASE("dilated",
         "x=[1,4,9,11] weight=[6,4,3,3]:constant:fixed bias=[6] paddings=2 dilations=2,3"),
    CASE("asymmetric",
         "x=[2,8,6,6] weight=[8,8,3,3]:constant:fixed bias=[8] strides=2 paddings=0,1,2,0"),
    CASE("asymmetric_last",
         "x=[1,16,6,7]:strides(672,1,112,16) weight=[16,16,2,3]:strides(96,1,48,16):constant:fixed "
         "bias=[16] paddings=0,1,2,0 dilations=2,1 out:strides(560,1,112,16)"),
    CASE("mostly_padding", "x=[1,2,2,1] weight=[3,2,2,2]:constant:fixed bias=[3] paddings=3,4"),
    CASE("far_apart", "x=[1,2,3,3] weight=[3,2,1,1]:constant:fixed bias=[3] strides=2147483647 "
                      "paddings=2147483647"),
    CASE("groups", "x=[2,6,5,5] weight=[9,2,3,3]:constant:fixed bias=[9] paddings=1 groups=3"),
    CASE(
        "groups_last",
        "x=[1,32,5,6]:strides(960,1,192,32) weight=[64,16,3,3]:strides(144,1,48,16):constant:fixed "
        "bias=[64] paddings=1 groups=2 out:strides(1920,1,384,64)"),
    CASE("depthwise", "x=[2,5,9,8] weight=[5,1,3,3]:constant:fixed bias=[5] paddings=1 groups=5"),
    CASE("depthwise_last", "x=[2,32,7,7]:strides(1568,1,224,32) weight=[32,1,3,3]:constant:fixed "
                           "bias=[32] strides=2 paddings=1 groups=32 out:strides(512,1,128,32)"),
    CASE("depthwise_doubling",
         "x=[1,3,8,8] weight=[6,1,5,5]:constant:fixed bias=[6] paddings=3 dilations=1,2 groups=3"),
    CASE("stem", "x=[1,3,18,18] weight=[64,3,7,7]:constant:fixed strides=2 paddings=3"),
    CASE("stem_last",
         "x=[2,3,14,14]:strides(588,1,42,3) weight=[64,3,7,7]:strides(147,1,21,3):constant:fixed "
         "bias=[64] strides=2 paddings=3 out:strides(3136,1,448,64)"),
    CASE("patches", "x=[1,3,32,48] weight=[24,3,16,16]:constant bias=[24] strides=16"),
    CASE("patches_last",
         "x=[2,3,32,32]:strides(3072,1,96,3) weight=[32,3,16,16]:strides(768,1,48,3):constant "
         "bias=[32] strides=16 out:strides(128,1,64,32)"),
    CASE("deep", "x=[1,256,3,3]:uniform(0,1):strides(2304,1,768,256) "
                 "weight=[16,256,3,3]:uniform(0,1):strides(2304,1,768,256):constant:fixed "
                 "bias=[16]:uniform(0,1) paddings=1 out:strides(144,1,48,16)"),
    CASE("many_samples", "x=[70000,1,1,1] weight=[1,1,1,1]:constant bias=[1] @dtypes(f32)"),
    CASE("no_samples", "x=[0,3,5,5] weight=[4,3,3,3]:constant bias=[4]"),
    CASE("no_inputs", "x=[2,0,5,5] weight=[4,0,3,3]:constant bias=[4]"),
    CASE("no_outputs", "x=[2,3,5,5] weight=[0,3,3,3]:constant bias=[0]"),
    CASE("only_padding", "x=[1,2,0,3] weight=[2,2,2,2]:constant:fixed bias=[2] paddings=1"),
    FLAGGED_CASE(DP_CASE_EXACT, "small_integers",
                 "x=[1,16,6,6]:integers(-4,4) weight=[16,16,3,3]:integers(-4,4):constant:fixed "
                 "bias=[16]:integers(-4,4) paddings=1"),
    FLAGGED_CASE(DP_CASE_EXACT, "small_integers_last",
                 "x=[1,32,6,6]:integers(-4,4):strides(1152,1,192,32) "
                 "weight=[32,32,3,3]:integers(-4,4):strides(288,1,96,32):constant:fixed "
                 "bias=[32]:integers(-4,4) paddings=1 out:strides(1152,1,192,32)"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "x=[3,2,128,128] weight=[2,2,2,2]:constant:fixed bias=[2] paddings=1,0,0,1 "
                 "@rows(65600) @dtypes(bf16)"),
    BENCHMARK("wide", "x=[{64},256,56,56]:strides(802816,1,14336,256) "
                      "weight=[256,256,3,3]:strides(2304,1,768,256):constant bias=[256] paddings=1 "
                      "out:strides(802816,1,14336,256)"),
    BENCHMARK("wide_planar",
              "x=[{64},256,56,56] weight=[256,256,3,3]:constant bias=[256] paddings=1"),
    BENCHMARK("resnet_pointwise",
              "x=[{64},256,56,56]:strides(802816,1,14336,256) weight=[64,256,1,1]:constant "
              "bias=[64] out:strides(200704,1,3584,64)"),
    BENCHMARK(
        "resnet_stem",
        "x=[{64},3,224,224]:strides(150528,1,672,3) weight=[64,3,7,7]:strides(147,1,21,3):constant "
        "bias=[64] strides=2 paddings=3 out:strides(802816,1,7168,64)"),
    BENCHMARK("resnet_single", "x=[{1},512,7,7]:strides(25088,1,3584,512) "
                               "weight=[512,512,3,3]:strides(4608,1,1536,512):constant bias=[512] "
                               "paddings=1 out:strides(25088,1,3584,512)"),
    BENCHMARK("mobile_depthwise",
              "x=[{64},144,56,56]:strides(451584,1,8064,144) weight=[144,1,3,3]:constant "
              "bias=[144] paddings=1 groups=144 out:strides(451584,1,8064,144)"),
    BENCHMARK("mobile_depthwise_planar",
              "x=[{64},144,56,56] weight=[144,1,3,3]:constant bias=[144] paddings=1 groups=144"),
};

static const dp_op_case fused_cases[] = {
    CASE("small", "x=[2,3,6,7] weight=[4,3,3,3]:constant:fixed bias=[4] residual=[2,4,6,7] "
                  "paddings=1 activation=relu"),
    CASE("bias_alone",
         "x=[1,8,5,5]:strides(200,1,40,8) weight=[8,8,3,3]:strides(72,1,24,8):constant:fixed "
         "bias=[8] paddings=1 out:strides(200,1,40,8)"),
    CASE("residual_alone", "x=[2,8,4,4] weight=[16,8,1,1]:constant residual=[2,16,4,4]"),
    CASE("activation_alone", "x=[1,5,6,6] weight=[7,5,3,3]:constant activation=relu"),
    CASE("last",
         "x=[2,16,6,5]:strides(480,1,80,16) weight=[32,16,3,3]:strides(144,1,48,16):constant:fixed "
         "bias=[32] residual=[2,32,6,5]:strides(960,1,160,32) paddings=1 activation=relu "
         "out:strides(960,1,160,32)"),
    CASE("last_odd",
         "x=[2,5,7,6]:strides(210,1,30,5) weight=[7,5,3,3]:strides(45,1,15,5):constant:fixed "
         "bias=[7] residual=[2,7,3,3]:strides(63,1,21,7) strides=2 paddings=0,1,2,0 "
         "activation=relu out:strides(63,1,21,7)"),
    CASE(
        "bottleneck",
        "x=[3,64,7,7]:strides(3136,1,448,64) weight=[136,64,1,1]:constant bias=[136] "
        "residual=[3,136,7,7]:strides(6664,1,952,136) activation=relu out:strides(6664,1,952,136)"),
    CASE("planar_residual",
         "x=[1,16,4,4]:strides(256,1,64,16) weight=[16,16,1,1]:constant bias=[16] "
         "residual=[1,16,4,4]:strides(256,16,4,1) activation=relu out:strides(256,1,64,16)"),
    CASE("channel_residual",
         "x=[2,16,4,4]:strides(256,1,64,16) weight=[16,16,3,3]:strides(144,1,48,16):constant:fixed "
         "bias=[16] residual=[2,16,4,4]:strides(0,1,0,0) paddings=1 activation=relu "
         "out:strides(256,1,64,16)"),
    CASE("stem",
         "x=[1,3,14,14]:strides(588,1,42,3) weight=[64,3,7,7]:strides(147,1,21,3):constant:fixed "
         "bias=[64] strides=2 paddings=3 activation=relu out:strides(3136,1,448,64)"),
    CASE("groups", "x=[1,16,7,7] weight=[24,8,3,3]:normal(0,0.3):constant:fixed bias=[24] "
                   "residual=[1,24,7,7] paddings=2 dilations=2 groups=2 activation=silu"),
    CASE("depthwise", "x=[2,16,6,6]:strides(576,1,96,16) weight=[16,1,3,3]:constant:fixed "
                      "bias=[16] residual=[2,16,6,6]:strides(576,1,96,16) paddings=1 groups=16 "
                      "activation=relu6 out:strides(576,1,96,16)"),
    CASE("deep", "x=[1,256,3,3]:strides(2304,1,768,256) "
                 "weight=[16,256,3,3]:strides(2304,1,768,256):constant:fixed bias=[16] "
                 "residual=[1,16,3,3]:strides(144,1,48,16) paddings=1 activation=relu "
                 "out:strides(144,1,48,16)"),
    CASE("relu6", "x=[1,8,5,5]:strides(200,1,40,8) "
                  "weight=[16,8,3,3]:normal(0,0.3):strides(72,1,24,8):constant:fixed bias=[16] "
                  "residual=[1,16,5,5]:strides(400,1,80,16) paddings=1 activation=relu6 "
                  "out:strides(400,1,80,16)"),
    CASE("sigmoid", "x=[1,8,5,5]:strides(200,1,40,8) "
                    "weight=[16,8,3,3]:normal(0,0.3):strides(72,1,24,8):constant:fixed bias=[16] "
                    "residual=[1,16,5,5]:strides(400,1,80,16) paddings=1 activation=sigmoid "
                    "out:strides(400,1,80,16)"),
    CASE("tanh", "x=[1,8,5,5]:strides(200,1,40,8) "
                 "weight=[16,8,3,3]:normal(0,0.3):strides(72,1,24,8):constant:fixed bias=[16] "
                 "residual=[1,16,5,5]:strides(400,1,80,16) paddings=1 activation=tanh "
                 "out:strides(400,1,80,16)"),
    CASE("silu", "x=[1,8,5,5]:strides(200,1,40,8) "
                 "weight=[16,8,3,3]:normal(0,0.3):strides(72,1,24,8):constant:fixed bias=[16] "
                 "residual=[1,16,5,5]:strides(400,1,80,16) paddings=1 activation=silu "
                 "out:strides(400,1,80,16)"),
    CASE("gelu", "x=[1,8,5,5]:strides(200,1,40,8) "
                 "weight=[16,8,3,3]:normal(0,0.3):strides(72,1,24,8):constant:fixed bias=[16] "
                 "residual=[1,16,5,5]:strides(400,1,80,16) paddings=1 activation=gelu "
                 "out:strides(400,1,80,16)"),
    CASE("gelu_tanh", "x=[1,8,5,5]:strides(200,1,40,8) "
                      "weight=[16,8,3,3]:normal(0,0.3):strides(72,1,24,8):constant:fixed bias=[16] "
                      "residual=[1,16,5,5]:strides(400,1,80,16) paddings=1 activation=gelu_tanh "
                      "out:strides(400,1,80,16)"),
    CASE("gelu_planar",
         "x=[1,5,5,5] weight=[6,5,2,2]:normal(0,0.3):constant bias=[6] activation=gelu"),
    CASE("no_samples", "x=[0,3,5,5] weight=[4,3,3,3]:constant bias=[4] residual=[0,4,3,3]"),
    CASE("no_inputs",
         "x=[2,0,5,5] weight=[4,0,3,3]:constant bias=[4] residual=[2,4,3,3] activation=relu"),
    FLAGGED_CASE(
        DP_CASE_EXACT, "small_integers",
        "x=[1,32,6,6]:integers(-4,4):strides(1152,1,192,32) "
        "weight=[32,32,3,3]:integers(-4,4):strides(288,1,96,32):constant:fixed "
        "bias=[32]:integers(-4,4) residual=[1,32,6,6]:integers(-4,4):strides(1152,1,192,32) "
        "paddings=1 activation=relu out:strides(1152,1,192,32)"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "x=[3,2,128,128] weight=[2,2,1,1]:constant bias=[2] residual=[3,2,128,128] "
                 "activation=relu @rows(65600) @dtypes(bf16)"),
    BENCHMARK("wide", "x=[{64},256,56,56]:strides(802816,1,14336,256) "
                      "weight=[256,256,3,3]:strides(2304,1,768,256):constant bias=[256] paddings=1 "
                      "activation=relu out:strides(802816,1,14336,256)"),
    BENCHMARK("resnet_residual",
              "x=[{64},64,56,56]:strides(200704,1,3584,64) weight=[256,64,1,1]:constant bias=[256] "
              "residual=[{64},256,56,56]:strides(802816,1,14336,256) activation=relu "
              "out:strides(802816,1,14336,256)"),
};

#endif
