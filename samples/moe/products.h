/* The grouped matrix products of the layer, in fp8 or in f32. */
#ifndef MOE_PRODUCTS_H
#define MOE_PRODUCTS_H

#include "arena.h"

typedef struct quantised {
    dp_tensor q;
    dp_tensor scale;
} quantised;

/* Every expert's matrix. */
typedef struct operand {
    dp_tensor plain; /* f32 [E, N, K], borrowed */
    quantised fp8;   /* in blocks of 128×128, with K dense */
} operand;

typedef struct products {
    dp_stream *stream;
    bool fp8;
    dp_tensor group;    /* i32 [M]: each row's expert */
    quantised rooms[2]; /* for the activations of one product, shaped anew for each */
} products;

/* For activations of `rows` × at most `widest`. Check the arena afterwards. */
products products_create(arena *memory, bool fp8, int64_t rows, int64_t widest);

/* `w` as it is, or with its last two axes swapped. Check the arena afterwards. */
operand products_operand(const products *self, arena *memory, const dp_tensor *w, bool swapped);

/* The rest only queue work. This one is due whenever the weights have changed. */
bool products_load(const products *self, const operand *w);

/* out = a·wᵀ */
bool products_multiply(const products *self, const dp_tensor *a, const operand *w,
                       const dp_tensor *out);

/* out = (swiglu(h)·scale)·wᵀ. Only in f32 is the first factor written to `activations`. */
bool products_activate_and_multiply(const products *self, const dp_tensor *h,
                                    const dp_tensor *scale, const dp_tensor *activations,
                                    const operand *w, const dp_tensor *out);

/* dw = doutᵀ·a, for each expert. */
bool products_weight_gradient(const products *self, const dp_tensor *dout, const dp_tensor *a,
                              const dp_tensor *dw);

#endif
