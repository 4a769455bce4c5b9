/* A call's plan: cuDNN's, and the plugin's own kernels that run around it. */
#ifndef CUDA_DNN_ATTENTION_PLAN_H
#define CUDA_DNN_ATTENTION_PLAN_H

#include "../launch.h"
#include "attention.h"

enum { DNN_MAX_FUNCTIONS = 4 };

/* What one kind of call needs around cuDNN's graph. */
typedef struct dnn_frame {
    const char *module;
    const char *names[DNN_MAX_FUNCTIONS];
    dp_status (*run)(const dp_call *call);
} dnn_frame;

extern const dnn_frame dnn_packing, dnn_masking;

typedef struct dnn_attention_plan {
    void *shared;           /* the device's */
    const dnn_frame *frame; /* NULL if the graph runs alone */
    gpu_function functions[DNN_MAX_FUNCTIONS];
    dnn_attention_tables tables;
    uint64_t scratch_bytes;
    /* Of a causal packed gradient: the plan for when both running sums are one tensor. Only then is
     * the diagonal known, and cuDNN skips the tiles above it, which halves the time. */
    struct dnn_attention_plan *square;
} dnn_attention_plan;

/* As dp_kernel describes them. */
dp_status dnn_attention_prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes);
dp_status dnn_attention_run(const dp_call *call);
void dnn_attention_release(void *context, void *plan);

void *dnn_attention_scratch(const dp_call *call, dnn_id id);

/* `function` is an index of the frame's names. */
#define DNN_LAUNCH(call, function, threads, args)                                                  \
    dnn_attention_launch(call, function, threads, args, sizeof *(args))
dp_status dnn_attention_launch(const dp_call *call, int function, int64_t threads, void *args,
                               uint32_t args_bytes);

#endif
