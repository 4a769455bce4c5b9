/* What the parts of elementwise_chain share. */
#ifndef DP_OPS_CHAIN_H
#define DP_OPS_CHAIN_H

#include "../gpu/chain/program.h"
#include "define.h"

/* Fills in the arguments of the step's own operator, but for the output, which is left out. Returns
 * that operator. `inputs` has a value for each of the step's. A cast is to f32. */
const dp_op_def *dp_chain_step_call(const chain_step *step, const dp_value *inputs,
                                    dp_value *out_args);

dp_status dp_chain_reference(const dp_call *call);
dp_status dp_chain_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds);

#endif
