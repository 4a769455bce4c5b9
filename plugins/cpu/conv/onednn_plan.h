/* Which convolutions oneDNN gets, and how they are cut: into equal runs of whole images. */
#ifndef CPU_CONV_ONEDNN_PLAN_H
#define CPU_CONV_ONEDNN_PLAN_H

#include "conv/onednn_steps.h"

typedef struct {
    cpu_onednn_steps steps;
    int64_t images; /* of a task; 0 leaves the convolution to the plugin's own kernels */
} cpu_onednn_plan;

/* NULL, or why the convolution is not for oneDNN. It does not load the library. */
const char *cpu_onednn_declines(const cpu_conv *conv, cpu_conv_pass pass);

/* Of a convolution that it does not decline. After DP_ERROR_UNSUPPORTED the plan is all zeros. */
dp_status cpu_plan_onednn(const cpu_conv *conv, cpu_conv_pass pass, cpu_onednn_plan *out_plan);

#endif
