#include "upload.h"

#include "config.h"

#include <devplug/numeric.h>
#include <devplug/ops.h>

enum { PIECE_BYTES = 4 << 20 };

_Static_assert(PIECE_BYTES >= 4 * MAX_WIDTH * sizeof(float), "a piece holds the widest row");

/* Uniform values up to this have the deviation 0.02, with which models are initialised. */
static const double noise_bound = 0.0346;

bool uploader_init(uploader *self, dp_stream *stream)
{
    dp_device *device = dp_stream_device(stream);
    *self = (uploader){.stream = stream};
    for (int i = 0; i < 2; i++)
        if (!ok(dp_pinned_alloc(device, PIECE_BYTES, &self->staging[i])) ||
            !ok(dp_event_create(device, 0, &self->copied[i])))
            return false;
    return ok(dp_memory_alloc(stream, PIECE_BYTES, &self->unconverted));
}

bool uploader_destroy(uploader *self)
{
    bool good = ok(dp_stream_synchronize(self->stream));
    for (int i = 0; i < 2; i++) {
        dp_event_destroy(self->copied[i]);
        good = ok(dp_pinned_free(dp_stream_device(self->stream), self->staging[i])) && good;
    }
    good = ok(dp_memory_free(self->stream, self->unconverted)) && good;
    return ok(dp_memory_free(self->stream, self->noise)) && good;
}

/* Host memory to put the next piece in, or NULL. */
static void *begin_piece(uploader *self)
{
    self->turn ^= 1;
    return ok(dp_event_synchronize(self->copied[self->turn])) ? self->staging[self->turn] : NULL;
}

static bool send_piece(uploader *self, void *target, uint64_t bytes)
{
    return ok(dp_copy_to_device(self->stream, target, self->staging[self->turn], bytes)) &&
           ok(dp_event_record(self->copied[self->turn], self->stream));
}

static int64_t stored_row_bytes(stored_tensor source)
{
    return (int64_t)dp_tensor_bytes(&source.entry->tensor) / source.entry->tensor.shape[0];
}

static bool read_rows(stored_tensor source, uint64_t offset, const dp_tensor *piece, char *staging)
{
    const uint64_t rows = piece->shape[0], width = piece->strides[0] * dp_dtype_bytes(piece->dtype);
    const uint64_t stride = stored_row_bytes(source);
    if (width == stride)
        return safetensors_read(source.file, source.entry, offset, staging, rows * width);
    for (uint64_t row = 0; row < rows; row++)
        if (!safetensors_read(source.file, source.entry, offset + row * stride,
                              staging + row * width, width))
            return false;
    return true;
}

static bool upload_rows(uploader *self, stored_tensor source, uint64_t offset,
                        const dp_tensor *target)
{
    const dp_tensor piece =
        dp_tensor_make(self->unconverted, source.entry->tensor.dtype, target->rank, target->shape);
    const uint64_t bytes = dp_tensor_bytes(&piece);
    void *staging = begin_piece(self);
    if (!staging || !read_rows(source, offset, &piece, staging))
        return false;
    if (piece.dtype == target->dtype && dp_tensor_is_contiguous(target))
        return send_piece(self, target->data, bytes);
    return send_piece(self, piece.data, bytes) &&
           ok(dp_op_cast(self->stream, &piece, target->dtype, target));
}

bool upload_stored(uploader *self, stored_tensor source, int64_t row, int64_t column,
                   const dp_tensor *target)
{
    const int64_t rows = target->shape[0], row_bytes = stored_row_bytes(source);
    const int64_t start = row * row_bytes + column * dp_dtype_bytes(source.entry->tensor.dtype);
    const int64_t step = PIECE_BYTES / row_bytes;
    for (int64_t done = 0; done < rows; done += step) {
        const dp_tensor part = slice(*target, 0, done, smaller(step, rows - done));
        if (!upload_rows(self, source, (uint64_t)(start + done * row_bytes), &part))
            return false;
    }
    return true;
}

bool upload_ones(uploader *self, const dp_tensor *target)
{
    void *staging = begin_piece(self);
    for (int64_t i = 0; staging && i < dp_tensor_count(target); i++)
        dp_store(target->dtype, staging, i, 1);
    return staging && send_piece(self, target->data, dp_tensor_bytes(target));
}

/* The high half of a linear congruential generator. The seed is fixed, so runs repeat. */
static uint32_t next_random(uploader *self)
{
    self->random_state = self->random_state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(self->random_state >> 32);
}

static bool make_noise(uploader *self, dp_dtype dtype)
{
    if (!ok(dp_memory_alloc(self->stream, 2 * PIECE_BYTES, &self->noise)))
        return false;
    for (size_t half = 0; half < 2; half++) {
        void *staging = begin_piece(self);
        for (int64_t i = 0; staging && i < PIECE_BYTES / dp_dtype_bytes(dtype); i++)
            dp_store(dtype, staging, i, (next_random(self) * 0x1p-31 - 1) * noise_bound);
        if (!staging || !send_piece(self, (char *)self->noise + half * PIECE_BYTES, PIECE_BYTES))
            return false;
    }
    return true;
}

/* Drawing billions of numbers would take minutes, so each piece is a copy of the same noise, made
 * on the device from a random offset. */
bool upload_random(uploader *self, const dp_tensor *target)
{
    const uint64_t total = dp_tensor_bytes(target), width = (uint64_t)dp_dtype_bytes(target->dtype);
    if (!self->noise && !make_noise(self, target->dtype))
        return false;
    for (uint64_t at = 0; at < total; at += PIECE_BYTES) {
        const uint64_t offset = next_random(self) % PIECE_BYTES / width * width;
        if (!ok(dp_copy_on_device(self->stream, (char *)target->data + at,
                                  (char *)self->noise + offset,
                                  total - at < PIECE_BYTES ? total - at : PIECE_BYTES)))
            return false;
    }
    return true;
}
