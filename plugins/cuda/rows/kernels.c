#include "kernels.h"

#include "../call.h"
#include "plan.h"

static const rows_operator softmax = {"softmax",
                                      2048,
                                      {[ROWS_X] = ROWS_AT(DP_SOFTMAX_X),
                                       [ROWS_OUT] = ROWS_AT(DP_SOFTMAX_OUT),
                                       [ROWS_AXIS] = ROWS_AT(DP_SOFTMAX_AXIS)}};

static const rows_operator log_softmax = {"log_softmax",
                                          2048,
                                          {[ROWS_X] = ROWS_AT(DP_LOG_SOFTMAX_X),
                                           [ROWS_OUT] = ROWS_AT(DP_LOG_SOFTMAX_OUT),
                                           [ROWS_AXIS] = ROWS_AT(DP_LOG_SOFTMAX_AXIS)}};

static const rows_operator layer_norm = {"layer_norm",
                                         5120,
                                         {[ROWS_X] = ROWS_AT(DP_LAYER_NORM_X),
                                          [ROWS_OUT] = ROWS_AT(DP_LAYER_NORM_OUT),
                                          [ROWS_WEIGHT] = ROWS_AT(DP_LAYER_NORM_WEIGHT),
                                          [ROWS_BIAS] = ROWS_AT(DP_LAYER_NORM_BIAS),
                                          [ROWS_MEAN] = ROWS_AT(DP_LAYER_NORM_MEAN),
                                          [ROWS_VARIANCE] = ROWS_AT(DP_LAYER_NORM_VARIANCE),
                                          [ROWS_EPS] = ROWS_AT(DP_LAYER_NORM_EPS),
                                          [ROWS_AXIS] = ROWS_AT(DP_LAYER_NORM_AXIS)}};

static const rows_operator rms_norm = {"rms_norm",
                                       2048,
                                       {[ROWS_X] = ROWS_AT(DP_RMS_NORM_X),
                                        [ROWS_OUT] = ROWS_AT(DP_RMS_NORM_OUT),
                                        [ROWS_WEIGHT] = ROWS_AT(DP_RMS_NORM_WEIGHT),
                                        [ROWS_EPS] = ROWS_AT(DP_RMS_NORM_EPS)}};

static const rows_operator layer_norm_bwd = {"layer_norm_bwd",
                                             1024,
                                             {[ROWS_X] = ROWS_AT(DP_LAYER_NORM_BWD_X),
                                              [ROWS_DOUT] = ROWS_AT(DP_LAYER_NORM_BWD_DOUT),
                                              [ROWS_OUT] = ROWS_AT(DP_LAYER_NORM_BWD_DX),
                                              [ROWS_WEIGHT] = ROWS_AT(DP_LAYER_NORM_BWD_WEIGHT),
                                              [ROWS_DWEIGHT] = ROWS_AT(DP_LAYER_NORM_BWD_DWEIGHT),
                                              [ROWS_DBIAS] = ROWS_AT(DP_LAYER_NORM_BWD_DBIAS),
                                              [ROWS_MEAN] = ROWS_AT(DP_LAYER_NORM_BWD_MEAN),
                                              [ROWS_VARIANCE] = ROWS_AT(DP_LAYER_NORM_BWD_VARIANCE),
                                              [ROWS_EPS] = ROWS_AT(DP_LAYER_NORM_BWD_EPS),
                                              [ROWS_AXIS] = ROWS_AT(DP_LAYER_NORM_BWD_AXIS)}};

static const rows_operator rms_norm_bwd = {"rms_norm_bwd",
                                           1024,
                                           {[ROWS_X] = ROWS_AT(DP_RMS_NORM_BWD_X),
                                            [ROWS_DOUT] = ROWS_AT(DP_RMS_NORM_BWD_DOUT),
                                            [ROWS_OUT] = ROWS_AT(DP_RMS_NORM_BWD_DX),
                                            [ROWS_WEIGHT] = ROWS_AT(DP_RMS_NORM_BWD_WEIGHT),
                                            [ROWS_DWEIGHT] = ROWS_AT(DP_RMS_NORM_BWD_DWEIGHT),
                                            [ROWS_EPS] = ROWS_AT(DP_RMS_NORM_BWD_EPS)}};

static const dp_dtype floats[] = {DP_F32, DP_F16, DP_BF16, 0};

#define IN_SLICES(operator)                                                                        \
    .name = "slices", .dtypes = floats, .data = &(operator), .accepts = rows_accepts,              \
    .prepare = rows_prepare, .run = rows_run, .release = cuda_free_plan

static const dp_kernel kernels[] = {
    DP_KERNEL(SOFTMAX, IN_SLICES(softmax)),
    DP_KERNEL(LOG_SOFTMAX, IN_SLICES(log_softmax)),
    DP_KERNEL(LAYER_NORM, IN_SLICES(layer_norm)),
    DP_KERNEL(RMS_NORM, IN_SLICES(rms_norm)),
    DP_KERNEL(LAYER_NORM_BWD, IN_SLICES(layer_norm_bwd)),
    DP_KERNEL(RMS_NORM_BWD, IN_SLICES(rms_norm_bwd)),
};

void rows_kernels(const dp_kernel **out_kernels, uint32_t *out_count)
{
    *out_kernels = kernels;
    *out_count = DP_COUNT_OF(kernels);
}
