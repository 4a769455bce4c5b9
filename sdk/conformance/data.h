/* Operands in host memory: contiguous tensors that own their data. */
#ifndef DP_CONFORMANCE_DATA_H
#define DP_CONFORMANCE_DATA_H

#include "variant.h"

/* Gives the tensor zeroed memory for its elements. */
bool dp_data_allocate(dp_tensor *tensor, dp_report *report);

/* Frees the data of every tensor, and leaves NULL in its place. */
void dp_data_free(dp_operands *operands);

/* The case's call with the values that its inputs have in `variant`. Outputs get no data. Free it
 * whether or not this succeeds. */
bool dp_data_create(const dp_case *test, dp_variant variant, uint64_t seed, dp_operands *out_inputs,
                    dp_report *report);

/* Between a strided view and the same elements without gaps, both in host memory. */
void dp_data_scatter(const dp_tensor *view, const void *dense);
void dp_data_gather(const dp_tensor *view, void *dense);

/* Gives every element of a contiguous tensor the value that the recipe says. */
void dp_data_fill(const dp_tensor *tensor, const dp_recipe *recipe, uint64_t *random);

#endif
