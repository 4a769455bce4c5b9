/* The experts that this rank has, at work on tokens whose experts are chosen. */
#ifndef MOE_EXPERTS_H
#define MOE_EXPERTS_H

#include "problem.h"
#include "products.h"

/* What the experts read and write for T tokens with k choices each. */
typedef struct routed {
    dp_tensor x, out, dout, dx;  /* [T, D] */
    dp_tensor experts;           /* i32 [T, k] */
    dp_tensor weights, dweights; /* f32 [T, k] */
} routed;

/* Activations are bf16 if the products are fp8, and else f32. M is moe_permute's number of rows. */
typedef struct expert_bank {
    int64_t count;
    products products;
    operand w1, w2;
    operand w1_swapped, w2_swapped;
    dp_tensor dw1, dw2;
    dp_tensor rows;                      /* i32 [T, k] */
    dp_tensor scale, dscale;             /* f32 [M]: each row's weight */
    dp_tensor tokens;                    /* [M, D]: x, by expert */
    dp_tensor h, dh;                     /* [M, 2F] */
    dp_tensor activations, dactivations; /* [M, F] */
    dp_tensor outputs; /* [M, D]: the experts' outputs, their gradient, then that of `tokens` */
} expert_bank;

/* Check the arena afterwards. */
routed routed_create(arena *memory, dp_dtype dtype, int64_t tokens, int64_t top_k, int64_t width);

/* With room for as many tokens as `most` has. `inputs` must outlive it. */
bool experts_create(arena *memory, const problem *inputs, bool fp8, const routed *most,
                    expert_bank *out_bank);

/* The rest only queue work: they neither allocate nor wait. This one converts the weights. */
bool experts_load(const expert_bank *self);
/* Gives `out`. */
bool experts_forward(expert_bank *self, const routed *work);
/* Gives `dx`, `dweights` and the bank's gradients, for the tokens of the last forward pass. */
bool experts_backward(const expert_bank *self, const routed *work);

#endif
