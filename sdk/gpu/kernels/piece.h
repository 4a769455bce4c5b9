/* A piece is as much of a row as a team holds in registers. In a packed form it may start at any
 * element: the few before the first aligned pack and after the last go one to a thread, which takes
 * a team of 16. All operands of a kernel must then be misaligned alike. */
#ifndef GPU_PIECE_H
#define GPU_PIECE_H

#include "team.h"
#include "train_args.h"

#define PIECE_VALUES 33

/* A row, or the rest of one, in a space whose columns are one axis. */
typedef struct gpu_line {
    uint64_t address;
    int64_t stride;
    uint32_t dtype;
} gpu_line;

GPU_FUNCTION gpu_line line_of(int form, const gpu_space *space, const gpu_operand *operand,
                              int64_t row)
{
    const gpu_line line = {row_of(space, operand, row).address,
                           form == GPU_ANY ? operand->strides[space->row_rank]
                                           : GPU_PACK_BYTES / width_of(form),
                           form == GPU_ANY ? operand->dtype : (uint32_t)form};
    return line;
}

GPU_FUNCTION gpu_line line_from(gpu_line line, int64_t column)
{
    line.address += column * line.stride;
    return line;
}

/* A thread's part: packs at `first`, `first + step` and so on below `end`, and the single
 * column `loose` unless that is negative. */
typedef struct gpu_piece {
    int form, inputs;
    int32_t first, step, end, loose;
} gpu_piece;

GPU_FUNCTION int piece_packs(gpu_piece piece)
{
    return GPU_PIECE_PACKS(piece.form, piece.inputs);
}

/* The most columns of a piece. */
GPU_FUNCTION int32_t piece_length(int form, int inputs, uint32_t team_size)
{
    return GPU_PIECE_PACKS(form, inputs) * width_of(form) * team_size;
}

/* The piece at the start of a line that has `left` columns. */
GPU_FUNCTION gpu_piece piece_of(int form, int inputs, uint32_t team_size, gpu_line line,
                                int64_t left)
{
    const int32_t width = width_of(form);
    const int32_t length = (int32_t)smaller(left, piece_length(form, inputs, team_size));
    const int32_t gap = (0 - (uint32_t)line.address) % GPU_PACK_BYTES / (GPU_PACK_BYTES / width);
    const int32_t head = gap < length ? gap : length;
    const int32_t body = (length - head) & -width;
    const int32_t member = gpu_thread() & (team_size - 1);
    const int32_t loose = member < head ? member : member + body;
    const gpu_piece piece = {form,
                             inputs,
                             head + member * width,
                             (int32_t)team_size * width,
                             head + body,
                             loose < length ? loose : -1};
    return piece;
}

/* How many values a thread has: those of its packs, then the loose one. */
GPU_FUNCTION int piece_count(gpu_piece piece)
{
    return piece_packs(piece) * width_of(piece.form) + (piece.form != GPU_ANY);
}

GPU_FUNCTION int32_t piece_column(gpu_piece piece, int value)
{
    const int width = width_of(piece.form);
    return value == piece_packs(piece) * width
               ? piece.loose
               : piece.first + value / width * piece.step + value % width;
}

/* All reads start before the first is converted. */
GPU_FUNCTION void read_elements(gpu_piece piece, gpu_line line, float padding, float *values)
{
    uint32_t bits[PIECE_VALUES];
    GPU_UNROLL
    for (int i = 0; i < piece_packs(piece); i++) {
        const uint64_t address = line_from(line, piece_column(piece, i)).address;
        bits[i] = 0;
        if (piece_column(piece, i) < piece.end)
            bits[i] = line.dtype == GPU_F32 ? GPU_AT(uint32_t, address) : GPU_AT(uint16_t, address);
    }
    GPU_UNROLL
    for (int i = 0; i < piece_packs(piece); i++) {
        const float value = line.dtype == GPU_F16
                                ? gpu_float_from_f16((uint16_t)bits[i])
                                : gpu_float_from_bits(bits[i] << (line.dtype == GPU_F32 ? 0 : 16));
        values[i] = piece_column(piece, i) < piece.end ? value : padding;
    }
}

/* A pack of 0, or of -inf. */
GPU_FUNCTION gpu_words padding_pack(int form, int is_masked)
{
    const uint32_t mask = form == GPU_F16 ? 0xfc00fc00 : form == GPU_BF16 ? 0xff80ff80 : 0xff800000;
    const uint32_t word = is_masked ? mask : 0;
    const gpu_words pack = {word, word, word, word};
    return pack;
}

/* Values that the thread lacks are 0, or with `is_masked` -inf. */
GPU_FUNCTION void read_piece(gpu_piece piece, gpu_line line, int is_masked, float *values)
{
    const int width = width_of(piece.form);
    const float padding = is_masked ? -GPU_INFINITY : 0.0f;
    gpu_words packs[8];
    if (piece.form == GPU_ANY) {
        read_elements(piece, line, padding, values);
        return;
    }
    GPU_UNROLL
    for (int pack = 0; pack < piece_packs(piece); pack++) {
        const int32_t column = piece_column(piece, pack * width);
        packs[pack] = padding_pack(piece.form, is_masked);
        if (column < piece.end)
            packs[pack] = gpu_read(line_from(line, column).address);
    }
    values[piece_packs(piece) * width] =
        piece.loose < 0 ? padding : read_float(line.dtype, line_from(line, piece.loose).address);
    GPU_UNROLL
    for (int pack = 0; pack < piece_packs(piece); pack++)
        unpack(piece.form, packs[pack], values + pack * width);
}

/* One pack, or in the form GPU_ANY one element of `dtype`. */
GPU_FUNCTION void write_pack(int form, uint32_t dtype, uint64_t address, const float *values)
{
    const gpu_row row = {address, 0, 0};
    if (form == GPU_ANY)
        write_float(dtype, address, values[0]);
    else
        store(form, row, 0, values);
}

GPU_FUNCTION void write_piece(gpu_piece piece, gpu_line line, const float *values)
{
    const int width = width_of(piece.form);
    GPU_UNROLL
    for (int pack = 0; pack < piece_packs(piece); pack++) {
        const int32_t column = piece_column(piece, pack * width);
        if (column < piece.end)
            write_pack(piece.form, line.dtype, line_from(line, column).address,
                       values + pack * width);
    }
    if (piece.form != GPU_ANY && piece.loose >= 0)
        write_float(line.dtype, line_from(line, piece.loose).address,
                    values[piece_packs(piece) * width]);
}

#endif
