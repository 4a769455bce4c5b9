/* oneDNN's convolutions and reorders, behind one interface for its versions 2 and 3. Everything
 * runs on the calling thread alone, after cpu_onednn_load has succeeded. Functions return oneDNN's
 * status, where 0 is success. */
#ifndef CPU_CONV_ONEDNN_STEPS_H
#define CPU_CONV_ONEDNN_STEPS_H

#include "conv/conv.h"

typedef struct {
    void *engine, *descriptor, *primitive;
    int64_t scratch_bytes;
} cpu_primitive;

/* A convolution with a result in f32, from tensors that are channels-last without gaps. It chooses
 * its own form of the weight, and `reorder` goes between that and conv->weight. */
typedef struct {
    cpu_conv_pass pass;
    cpu_primitive convolution, reorder;
    int64_t weight_bytes; /* of that form */
    const char *method;   /* oneDNN's name for it */
} cpu_onednn_steps;

/* The steps are to be dropped even after a failure. Bias, residual and activation are ignored. */
int cpu_onednn_make_steps(const cpu_conv *conv, cpu_conv_pass pass, cpu_onednn_steps *out_steps);
void cpu_onednn_drop_steps(const cpu_onednn_steps *steps);

/* Several threads may call these at once, each with its own scratch memory. */
int cpu_onednn_convolve(const cpu_onednn_steps *steps, void *x, void *weight, void *out,
                        void *scratch);
int cpu_onednn_reorder(const cpu_onednn_steps *steps, void *target, void *source, void *scratch);

#endif
