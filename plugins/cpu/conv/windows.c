#include "conv/windows.h"
#include "vector/access.h"

/* A piece is a part of a window that has no gaps in x: a line of taps where pixels and taps are
 * neighbours, else one tap. */
typedef struct {
    const char *line;   /* of x, or NULL in the padding */
    int64_t place;      /* on that line, of the first window's piece */
    int64_t begin, end; /* the elements that are wanted of the piece */
} window_piece;

INLINE void move_vector(dp_dtype to, char *target, dp_dtype from, const char *source, int64_t index,
                        int64_t count)
{
    if (to == DP_F32)
        store_dense(DP_F32, (cpu_row){.data = target}, index, count,
                    load_dense(from, source, index, count));
    else if (count >= LANES)
        memcpy(target + 2 * index, source + 2 * index, sizeof(vshort));
    else
        vstore_short_part((uint16_t *)target, vload_short_part((const uint16_t *)source, count),
                          count);
}

/* The last vector overlaps the one before it. */
INLINE void move(dp_dtype to, char *target, dp_dtype from, const char *source, int64_t length)
{
    if (length < LANES) {
        move_vector(to, target, from, source, 0, length);
        return;
    }
    if (to != DP_F32 && length >= 2 * LANES) {
        for (int64_t index = 0; index < length - 2 * LANES; index += 2 * LANES)
            vstore(target + 2 * index, vload(source + 2 * index));
        vstore(target + 2 * length - sizeof(vfloat), vload(source + 2 * length - sizeof(vfloat)));
        return;
    }
    move_vector(to, target, from, source, 0, LANES);
    for (int64_t index = LANES; to == DP_F32 && index < length - LANES; index += LANES)
        move_vector(to, target, from, source, index, LANES);
    move_vector(to, target, from, source, length - LANES, LANES);
}

INLINE void gather_piece(dp_dtype to, char *target, int64_t pitch, dp_dtype from,
                         const cpu_conv *conv, window_piece piece, int64_t windows)
{
    const int64_t channels = conv->weight.shape[CHANNEL], stride = conv->stride[SPACE_AXES - 1];
    const int64_t pixel_bytes = conv->x.strides[WIDTH] * dp_dtype_bytes(from);
    const int64_t length = piece.end - piece.begin;
    /* These count elements as if the line had no gaps. */
    const int64_t limit = piece.line ? conv->x.shape[WIDTH] * channels : 0,
                  step = stride * channels;
    int64_t start = piece.place * channels + piece.begin;
    const char *source =
        cpu_moved(piece.line, piece.place * pixel_bytes + piece.begin * dp_dtype_bytes(from));
    for (; windows > 0; windows--, target += pitch, start += step,
                        source = cpu_moved(source, stride * pixel_bytes)) {
        if (__builtin_expect(start >= 0 && start + length <= limit, 1)) {
            move(to, target, from, source, length);
            continue;
        }
        const int64_t begin = cpu_max(-start, 0), end = cpu_min(limit - start, length);
        memset(target, 0, (size_t)(length * dp_dtype_bytes(to)));
        if (begin < end)
            move(to, target + begin * dp_dtype_bytes(to), from,
                 cpu_moved(source, begin * dp_dtype_bytes(from)), end - begin);
    }
}

INLINE void gather(dp_dtype to, const cpu_matrix *target, dp_dtype from, const cpu_conv *conv,
                   cpu_run run, int64_t k)
{
    const int64_t *taps = conv->weight.shape + SPACE, channels = conv->weight.shape[CHANNEL];
    const bool lines = conv->x.strides[WIDTH] == channels && conv->dilation[SPACE_AXES - 1] == 1;
    const int64_t piece_taps = lines ? taps[2] : 1, length = piece_taps * channels;
    const int64_t pitch = target->row_stride * dp_dtype_bytes(to), end = k + target->columns;
    for (int64_t number = k / length; number * length < end; number++) {
        const int64_t first = number * length, tap = number * piece_taps;
        const int64_t plane = tap / taps[2] / taps[1], line = tap / taps[2] % taps[1];
        window_piece piece = {.begin = cpu_max(k - first, 0), .end = cpu_min(end - first, length)};
        char *column = target->data + (first + piece.begin - k) * dp_dtype_bytes(to);
        for (cpu_run own = run; own.count > 0; cpu_next_run(&conv->out, &own)) {
            piece.line = cpu_tap_line(conv, &own, plane, line);
            piece.place = cpu_tap_place(conv, SPACE_AXES - 1, own.at[WIDTH], tap % taps[2]);
            gather_piece(to, column + own.done * pitch, pitch, from, conv, piece, own.count);
        }
    }
}

void PER_ISA(cpu_gather_windows)(const cpu_matrix *target, const cpu_conv *conv, int64_t group,
                                 int64_t pixel, int64_t k)
{
    if (target->columns == 0)
        return;
    cpu_run run = cpu_first_run(&conv->out, pixel, target->rows);
    run.at[CHANNEL] = group * conv->weight.shape[CHANNEL];
    if (target->dtype != DP_F32)
        gather(DP_BF16, target, DP_BF16, conv, run, k);
    else if (conv->x.dtype == DP_F32)
        gather(DP_F32, target, DP_F32, conv, run, k);
    else if (conv->x.dtype == DP_F16)
        gather(DP_F32, target, DP_F16, conv, run, k);
    else
        gather(DP_F32, target, DP_BF16, conv, run, k);
}
