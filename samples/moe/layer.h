/* One expert layer: out = Σ weight·w2·swiglu(w1·x) over each token's experts, and its gradients. */
#ifndef MOE_LAYER_H
#define MOE_LAYER_H

#include "problem.h"
#include "products.h"

enum { RESULT_OUT, RESULT_DX, RESULT_DLOGITS, RESULT_DW1, RESULT_DW2, RESULT_COUNT };

extern const char *const result_names[RESULT_COUNT];

/* Activations are bf16 if the products are fp8, and else f32. M is moe_permute's number of rows. */
typedef struct layer {
    const problem *inputs;
    products products;
    operand w1, w2;
    operand w1_swapped, w2_swapped;
    dp_tensor x, dout;                   /* [T, D] */
    dp_tensor experts, rows;             /* i32 [T, k] */
    dp_tensor weights, dweights;         /* f32 [T, k] */
    dp_tensor scale, dscale;             /* f32 [M]: each row's weight */
    dp_tensor tokens;                    /* [M, D]: x, by expert */
    dp_tensor h, dh;                     /* [M, 2F] */
    dp_tensor activations, dactivations; /* [M, F] */
    dp_tensor outputs; /* [M, D]: the experts' outputs, their gradient, then that of `tokens` */
    dp_tensor results[RESULT_COUNT];
} layer;

/* Allocates all that the layer needs. `inputs` must outlive it. */
bool layer_create(arena *memory, const problem *inputs, bool fp8, layer *out_layer);

/* The rest only queue work: they neither allocate nor wait. This one converts the inputs. */
bool layer_load(const layer *self);
bool layer_forward(const layer *self);
bool layer_backward(const layer *self);

#endif
