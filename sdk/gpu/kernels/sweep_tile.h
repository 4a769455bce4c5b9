/* The two products of a sweep, in f32. A thread sums up to 8 by 8 results in registers, so that 4
 * reads of shared memory feed 64 multiplications, and the multipliers bound it. Operands pass
 * through shared memory in slices of SLICE along the summed axis: while one is multiplied, the next
 * is on its way from device memory, and two buffers take turns, with one barrier for each slice.
 *
 * Of a tile of logits, a thread has `own` neighbouring lines, and every SWEEP_SIDE-th of the lines
 * that they meet. So each thread has one column of each slice of weights. */
#ifndef GPU_SWEEP_TILE_H
#define GPU_SWEEP_TILE_H

#include "sweep.h"
#include "team.h"

#define SLICE SWEEP_SIDE
#define PART 8                     /* elements of a slice that one thread moves */
#define PITCH(lines) ((lines) + 4) /* keeps 16-byte alignment, and spreads lines over the banks */
#define RIGHT_PITCH PITCH(SWEEP_COLUMNS)
#define BUFFER_WORDS(own) (SLICE * (RIGHT_PITCH + PITCH(SWEEP_SIDE * (own))))
#define SWEEP_WORDS(own) (2 * BUFFER_WORDS(own))

/* Threads with the same own lines share a sub-group. Where there is room they are every other
 * lane: shared memory serves wide reads twice as fast if neighbours ask for the same words. */
#define LANE_STEP (GPU_LANES > SWEEP_SIDE ? 2 : 1)

typedef float sweep_tile[SWEEP_OWN][SWEEP_MET];

/* What stays the same through a sweep. All but `turn` and the addresses are constants. */
typedef struct sweeper {
    const gpu_sweep_args *args;
    GPU_SHARED float *shared;
    int form, by_key;
    int own, met; /* lines of a thread */
    int turn;     /* which buffer is next */
    sweep at;
} sweeper;

GPU_FUNCTION int begin_sweep(sweeper *self)
{
    return find_sweep(self->args, self->by_key, SWEEP_SIDE * self->own, SWEEP_SIDE * self->met,
                      &self->at);
}

GPU_FUNCTION int square_row(void)
{
    return gpu_thread() / (SWEEP_SIDE * LANE_STEP) * LANE_STEP + gpu_thread() % LANE_STEP;
}

GPU_FUNCTION int square_column(void)
{
    return gpu_thread() / LANE_STEP % SWEEP_SIDE;
}

GPU_FUNCTION int32_t own_line(const sweeper *self, int index)
{
    return self->at.own + square_row() * self->own + index;
}

GPU_FUNCTION int32_t met_line(const sweeper *self, int index)
{
    return self->at.met + index * SWEEP_SIDE + square_column();
}

/* Over the threads of a row of the square. */
GPU_FUNCTION float combine_row(int how, float value)
{
    GPU_UNROLL
    for (int step = LANE_STEP; step < SWEEP_SIDE * LANE_STEP; step *= 2)
        value = combine(how, value,
                        gpu_float_from_bits(gpu_shuffle_xor(gpu_bits_from_float(value), step)));
    return value;
}

GPU_FUNCTION void clear_tile(sweep_tile tile)
{
    GPU_UNROLL
    for (int i = 0; i < SWEEP_OWN * SWEEP_MET; i++)
        tile[i / SWEEP_MET][i % SWEEP_MET] = 0.0f;
}

/* PART elements as they lie in memory. */
typedef struct slice_part {
    gpu_words packs[2];
} slice_part;

/* Two runs of 4 columns, from `column` and `gap` further on, which is 4 in a 16-bit form. Columns
 * from `end` on are 0. */
GPU_FUNCTION slice_part fetch_part(int form, uint64_t line, int32_t column, int32_t gap,
                                   int32_t end)
{
    slice_part part = {{{0, 0, 0, 0}, {0, 0, 0, 0}}};
    const uint64_t address = line + (int64_t)column * (form == GPU_F32 ? 4 : 2);
    if (column < end)
        part.packs[0] = gpu_read(address);
    if (form == GPU_F32 && column + gap < end)
        part.packs[1] = gpu_read(address + (int64_t)gap * 4);
    return part;
}

GPU_FUNCTION void unpack_part(int form, slice_part part, float *values)
{
    unpack(form, part.packs[0], values);
    if (form == GPU_F32)
        unpack(form, part.packs[1], values + 4);
}

GPU_FUNCTION void get_four(GPU_SHARED const float *source, float *values)
{
    unpack(GPU_F32, *(GPU_SHARED const gpu_words *)source, values);
}

GPU_FUNCTION void put_four(GPU_SHARED float *target, const float *values)
{
    const gpu_words words = {gpu_bits_from_float(values[0]), gpu_bits_from_float(values[1]),
                             gpu_bits_from_float(values[2]), gpu_bits_from_float(values[3])};
    *(GPU_SHARED gpu_words *)target = words;
}

/* A buffer holds the right operand, then the left, each with the summed axis outermost. */
GPU_FUNCTION GPU_SHARED float *next_buffer(sweeper *self)
{
    self->turn ^= 1;
    return self->shared + self->turn * BUFFER_WORDS(self->own);
}

/* A thread's `columns` are runs of 4, one in each half of the right operand. */
GPU_FUNCTION void multiply_slice(const sweeper *self, GPU_SHARED const float *buffer, int columns,
                                 sweep_tile sums)
{
    GPU_SHARED const float *left = buffer + SLICE * RIGHT_PITCH + square_row() * self->own;
    GPU_SHARED const float *right = buffer + square_column() * 4;
    if (own_line(self, 0) >= self->at.own_end)
        return;
    GPU_UNROLL_SOME
    for (int depth = 0; depth < SLICE; depth++) {
        float a[SWEEP_OWN], b[SWEEP_MET];
        if (self->own == 1)
            a[0] = left[depth * PITCH(SWEEP_SIDE)];
        GPU_UNROLL
        for (int i = 0; i + 4 <= self->own; i += 4)
            get_four(left + depth * PITCH(SWEEP_SIDE * self->own) + i, a + i);
        GPU_UNROLL
        for (int j = 0; j < columns; j += 4)
            get_four(right + depth * RIGHT_PITCH + j * SWEEP_SIDE, b + j);
        GPU_UNROLL
        for (int i = 0; i < self->own; i++) {
            GPU_UNROLL
            for (int j = 0; j < columns; j++)
                sums[i][j] += a[i] * b[j];
        }
    }
}

/* Two threads move a line. Where its columns land along the summed axis differs by form, which is
 * harmless, since both operands agree. */
GPU_FUNCTION void put_transposed(int form, GPU_SHARED float *operand, int pitch, int lines,
                                 slice_part part)
{
    float values[PART];
    if ((int)gpu_thread() >= 2 * lines)
        return;
    unpack_part(form, part, values);
    GPU_UNROLL
    for (int i = 0; i < PART; i++)
        operand[(i / 4 * 8 + gpu_thread() % 2 * 4 + i % 4) * pitch + gpu_thread() / 2] = values[i];
}

/* The products of the block's own lines of one operand with the next tile of lines of another. */
GPU_FUNCTION void multiply_lines(sweeper *self, const gpu_operand *own, const gpu_operand *met,
                                 int32_t columns, sweep_tile products)
{
    const sweep *at = &self->at;
    const int form = self->form, gap = form == GPU_F32 ? 8 : 4;
    const int place = gpu_thread() / 2;
    const int32_t mine = at->own + place;
    const int32_t other = at->met + place / 64 * 64 + place % 4 * SWEEP_SIDE + place % 64 / 4;
    const uint64_t left_line = line_at(self->args, at, own, self->by_key, mine);
    const uint64_t right_line = line_at(self->args, at, met, !self->by_key, other);
    const int32_t left_end = mine < at->own_end ? columns : 0;
    const int32_t right_end = place < SWEEP_SIDE * self->met && other < at->met_end ? columns : 0;
    const int32_t first = gpu_thread() % 2 * width_of(form);
    slice_part left = fetch_part(form, left_line, first, gap, left_end);
    slice_part right = fetch_part(form, right_line, first, gap, right_end);
    clear_tile(products);
    GPU_NO_UNROLL
    for (int32_t done = 0; done < columns; done += SLICE) {
        GPU_SHARED float *buffer = next_buffer(self);
        put_transposed(form, buffer, RIGHT_PITCH, SWEEP_SIDE * self->met, right);
        put_transposed(form, buffer + SLICE * RIGHT_PITCH, PITCH(SWEEP_SIDE * self->own),
                       SWEEP_SIDE * self->own, left);
        left = fetch_part(form, left_line, first + done + SLICE, gap, left_end);
        right = fetch_part(form, right_line, first + done + SLICE, gap, right_end);
        gpu_barrier();
        multiply_slice(self, buffer, self->met, products);
    }
}

/* Registers cannot be indexed, so the slice's column is picked by comparisons. */
GPU_FUNCTION void put_weights(const sweeper *self, GPU_SHARED float *buffer, sweep_tile weights,
                              int slice)
{
    GPU_SHARED float *target = buffer + SLICE * RIGHT_PITCH +
                               square_column() * PITCH(SWEEP_SIDE * self->own) +
                               square_row() * self->own;
    float values[SWEEP_OWN];
    GPU_UNROLL
    for (int i = 0; i < self->own; i++) {
        values[i] = weights[i][0];
        GPU_UNROLL
        for (int j = 1; j < self->met; j++)
            values[i] = j == slice ? weights[i][j] : values[i];
    }
    if (self->own == 1)
        *target = values[0];
    GPU_UNROLL
    for (int i = 0; i + 4 <= self->own; i += 4)
        put_four(target + i, values + i);
}

/* Where lines are the summed axis, SWEEP_SIDE threads move the block's columns of each. */
GPU_FUNCTION int run_column(int form)
{
    return gpu_thread() % SWEEP_SIDE * width_of(form);
}

GPU_FUNCTION int run_gap(int form)
{
    return form == GPU_F32 ? SWEEP_COLUMNS / 2 : 4;
}

GPU_FUNCTION slice_part fetch_runs(const sweeper *self, const gpu_operand *operand, int of_keys,
                                   int32_t line, int32_t columns)
{
    return fetch_part(self->form, line_at(self->args, &self->at, operand, of_keys, line),
                      self->at.column + run_column(self->form), run_gap(self->form), columns);
}

GPU_FUNCTION void put_runs(int form, GPU_SHARED float *buffer, slice_part part)
{
    GPU_SHARED float *target = buffer + gpu_thread() / SWEEP_SIDE * RIGHT_PITCH + run_column(form);
    float values[PART];
    unpack_part(form, part, values);
    put_four(target, values);
    put_four(target + run_gap(form), values + 4);
}

GPU_FUNCTION void multiply_runs(const sweeper *self, GPU_SHARED const float *buffer,
                                int32_t columns, sweep_tile sums)
{
    if (columns - self->at.column > SWEEP_COLUMNS / 2)
        multiply_slice(self, buffer, 8, sums);
    else
        multiply_slice(self, buffer, 4, sums);
}

GPU_FUNCTION slice_part fetch_met(const sweeper *self, const gpu_operand *met, int32_t columns,
                                  int slice)
{
    const int32_t line = self->at.met + slice * SLICE + gpu_thread() / SWEEP_SIDE;
    return fetch_runs(self, met, !self->by_key, line,
                      slice < self->met && line < self->at.met_end ? columns : 0);
}

/* Adds the tile's lines of `met`, times `weights`, to the block's columns of a result. */
GPU_FUNCTION void add_weighted(sweeper *self, sweep_tile weights, const gpu_operand *met,
                               int32_t columns, sweep_tile sums)
{
    const int32_t lines = columns > self->at.column
                              ? least(SWEEP_SIDE * self->met, self->at.met_end - self->at.met)
                              : 0;
    slice_part part = fetch_met(self, met, columns, 0);
    GPU_NO_UNROLL
    for (int slice = 0; slice * SLICE < lines; slice++) {
        GPU_SHARED float *buffer = next_buffer(self);
        put_runs(self->form, buffer, part);
        put_weights(self, buffer, weights, slice);
        part = fetch_met(self, met, columns, slice + 1);
        gpu_barrier();
        multiply_runs(self, buffer, columns, sums);
    }
}

#endif
