/* The inputs and results as a safetensors file. */
#ifndef MOE_SAVE_H
#define MOE_SAVE_H

#include "layer.h"
#include "output_file.h"

/* Writes and commits the file. Results are named like "fp8.dx" and "f32.dx". The ranks but 0 have
 * no file, and hand their parts in. */
bool save_tensors(output_file *file, const layer *fp8, const layer *f32);

#endif
