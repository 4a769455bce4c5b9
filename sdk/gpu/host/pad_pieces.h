/* An axis of pad's result as three pieces, each an evenly spaced run of x's places. */
#ifndef GPU_PAD_PIECES_H
#define GPU_PAD_PIECES_H

#include <devplug/op_ids.h>
#include <devplug/types.h>

enum { GPU_PAD_BEFORE, GPU_PAD_KEPT, GPU_PAD_AFTER, GPU_PAD_PIECES };

/* `count` places from `target` on hold x's from `source` on, `step` apart. In the constant mode
 * the outer pieces have no source. */
typedef struct gpu_pad_piece {
    int64_t target, count;
    int64_t source, step;
} gpu_pad_piece;

/* Of a checked call. */
static inline void gpu_pad_pieces(const dp_value *args, int32_t axis, gpu_pad_piece *out_pieces)
{
    const dp_tensor *x = args[DP_PAD_X].as.tensor;
    const dp_value *paddings = &args[DP_PAD_PADDINGS];
    const int64_t at = paddings->count - 2 * (int64_t)(x->rank - axis);
    const int64_t before = at < 0 ? 0 : paddings->as.integers[at];
    const int64_t after = at < 0 ? 0 : paddings->as.integers[at + 1];
    const int64_t length = x->shape[axis];
    const int64_t kept = length + (before < 0 ? before : 0) + (after < 0 ? after : 0);
    const int64_t added = before > 0 ? before : 0;
    /* The source before, the source after, and the step of both. */
    const int64_t modes[][3] = {[DP_PAD_REFLECT] = {before, length - 2, -1},
                                [DP_PAD_REPLICATE] = {0, length - 1, 0},
                                [DP_PAD_CIRCULAR] = {kept - before, length - kept, 1}};
    const int64_t *mode = modes[args[DP_PAD_MODE].as.integer];
    out_pieces[GPU_PAD_BEFORE] = (gpu_pad_piece){0, added, mode[0], mode[2]};
    out_pieces[GPU_PAD_KEPT] = (gpu_pad_piece){added, kept, added - before, 1};
    out_pieces[GPU_PAD_AFTER] =
        (gpu_pad_piece){added + kept, after > 0 ? after : 0, mode[1], mode[2]};
}

#endif
