/* Planning for kernels that read rows in pieces (kernels/piece.h). */
#ifndef GPU_PIECES_H
#define GPU_PIECES_H

#include "grid.h"

#include <kernels/train_args.h>

/* Merges axes and gives the form. Unlike gpu_form, it takes rows that are all misaligned alike. */
uint32_t gpu_piece_form(gpu_plan *plan, dp_dtype dtype);

/* Sets the team that holds a row in one piece, or else a whole block. Returns a piece's columns. */
int64_t gpu_choose_piece(gpu_plan *plan, uint32_t form, int inputs);

/* At most `most` shares of `total` places, each but the last a multiple of `unit`. */
gpu_shares gpu_cut(int64_t total, int64_t unit, int64_t most);

#endif
