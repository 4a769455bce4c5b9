#ifndef LLM_ROPE_H
#define LLM_ROPE_H

#include "config.h"
#include "tensors.h"

/* Makes the tables [positions, head size / 2] that the rope operator reads, on the device. */
bool rope_tables_create(dp_stream *stream, const model_config *config, int64_t positions,
                        dp_tensor *out_cos, dp_tensor *out_sin);

#endif
