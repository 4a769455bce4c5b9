#include "arena.h"

static bool take(arena *self, dp_tensor *tensor)
{
    if (self->count == ARENA_ROOM)
        return FAIL("more than %d tensors", ARENA_ROOM);
    if (dp_memory_alloc(self->stream, dp_tensor_bytes(tensor), &tensor->data) != DP_OK)
        return FAIL("%s; try a smaller layer (see devplug-moe --help)", dp_last_error());
    self->blocks[self->count++] = tensor->data;
    return true;
}

dp_tensor arena_tensor(arena *self, dp_dtype dtype, int32_t rank, const int64_t *shape)
{
    dp_tensor tensor = dp_tensor_make(NULL, dtype, rank, shape);
    self->failed = self->failed || !take(self, &tensor);
    return tensor;
}

bool arena_release(arena *self)
{
    bool good = true;
    while (self->count > 0)
        good = ok(dp_memory_free(self->stream, self->blocks[--self->count])) && good;
    return good;
}
