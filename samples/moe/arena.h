/* Device tensors that are freed together. */
#ifndef MOE_ARENA_H
#define MOE_ARENA_H

#include "tensors.h"

#include <devplug/ops.h>

enum { ARENA_ROOM = 128 };

/* Starts as all zeros, but for its stream. */
typedef struct arena {
    dp_stream *stream;
    bool failed; /* from then on it gives tensors without memory, so one check does for many */
    size_t count;
    void *blocks[ARENA_ROOM];
} arena;

/* A contiguous tensor, not filled in. */
dp_tensor arena_tensor(arena *self, dp_dtype dtype, int32_t rank, const int64_t *shape);
bool arena_release(arena *self);

#endif
