/* What a sweep does with single elements: masking logits, and writing results. */
#ifndef GPU_SWEEP_LOGITS_H
#define GPU_SWEEP_LOGITS_H

#include "functions.h"
#include "sweep_tile.h"

#define HIDDEN gpu_float_from_bits(0xff800000) /* -inf */

/* How many queries and keys a thread has in a tile, and the element where two of them meet. */
#define QUERIES_OF(self) ((self)->by_key ? (self)->met : (self)->own)
#define KEYS_OF(self) ((self)->by_key ? (self)->own : (self)->met)
#define PAIR(self, tile, query, key)                                                               \
    (tile)[(self)->by_key ? (key) : (query)][(self)->by_key ? (query) : (key)]

/* A thread's line on one side. Past the end it is the last, so that reads need no condition. */
GPU_FUNCTION int32_t clamped_line(const sweeper *self, int of_keys, int index)
{
    return of_keys == self->by_key ? least(own_line(self, index), self->at.own_end - 1)
                                   : least(met_line(self, index), self->at.met_end - 1);
}

GPU_FUNCTION uint64_t query_at(const sweeper *self, const gpu_operand *operand, int query)
{
    return line_at(self->args, &self->at, operand, 0, clamped_line(self, 0, query));
}

/* `dtype` is a constant, so that all reads start before the first is used. */
GPU_FUNCTION void apply_mask(const sweeper *self, uint32_t dtype, sweep_tile logits)
{
    const gpu_operand *mask = &self->args->mask;
    GPU_UNROLL
    for (int query = 0; query < QUERIES_OF(self); query++) {
        const uint64_t line = query_at(self, mask, query);
        GPU_UNROLL
        for (int key = 0; key < KEYS_OF(self); key++) {
            const uint64_t entry = line + clamped_line(self, 1, key) * mask->strides[3];
            const float logit = PAIR(self, logits, query, key);
            if (dtype == GPU_BOOL)
                PAIR(self, logits, query, key) = GPU_AT(uint8_t, entry) ? logit : HIDDEN;
            else
                PAIR(self, logits, query, key) = logit + read_float(dtype, entry);
        }
    }
}

/* The next tile of logits, scaled and masked. Lines past the end of the sweep are hidden. */
GPU_FUNCTION void compute_logits(sweeper *self, sweep_tile logits)
{
    const gpu_sweep_args *args = self->args;
    multiply_lines(self, self->by_key ? &args->k : &args->q, self->by_key ? &args->q : &args->k,
                   args->depth, logits);
    GPU_UNROLL
    for (int i = 0; i < self->own * self->met; i++)
        logits[i / self->met][i % self->met] *= args->scale;
    if (args->mask.dtype == GPU_BOOL)
        apply_mask(self, GPU_BOOL, logits);
    else if (args->mask.dtype == GPU_F32)
        apply_mask(self, GPU_F32, logits);
    else if (self->form != GPU_F32 && args->mask.address)
        apply_mask(self, self->form, logits);
    GPU_UNROLL
    for (int query = 0; query < QUERIES_OF(self); query++) {
        const int32_t line = self->by_key ? met_line(self, query) : own_line(self, query);
        int32_t end = token_of(args, line) + self->at.lead + 1;
        if (self->by_key)
            end = line < self->at.met_end ? end : 0;
        else
            end = least(end, self->at.met_end);
        GPU_UNROLL
        for (int key = 0; key < KEYS_OF(self); key++)
            if ((self->by_key ? own_line(self, key) : met_line(self, key)) >= end)
                PAIR(self, logits, query, key) = HIDDEN;
    }
}

/* In a 16-bit form too, a result that is yet to be joined is f32. */
GPU_FUNCTION void write_four(int form, const gpu_operand *result, uint64_t address,
                             const float *values)
{
    if (form == GPU_F32 || result->dtype == GPU_F32) {
        const gpu_row row = {address, 0, result};
        store(GPU_F32, row, 0, values);
    } else {
        GPU_AT(uint64_t, address) = narrow_pair(form, values[0], values[1]) |
                                    (uint64_t)narrow_pair(form, values[2], values[3]) << 32;
    }
}

/* Writes the block's columns of its own lines. */
GPU_FUNCTION void write_sums(const sweeper *self, const gpu_operand *result, int32_t columns,
                             sweep_tile sums)
{
    GPU_UNROLL
    for (int i = 0; i < self->own; i++) {
        const uint64_t line =
            result_at(self->args, &self->at, result, self->by_key, own_line(self, i));
        GPU_UNROLL
        for (int j = 0; j < 8; j += 4) {
            const int32_t column = self->at.column + j * SWEEP_SIDE + square_column() * 4;
            if (own_line(self, i) < self->at.own_end && column < columns)
                write_four(self->form, result, line + column * result->strides[3], sums[i] + j);
        }
    }
}

#endif
