/* attention_bwd and attention_varlen_bwd. A block owns 128 keys, meets 64 queries at a time, and
 * keeps dk and dv in registers. It adds its share of dq to f32 memory with atomics, which saves
 * making p and ds a second time: five products in place of seven. */
#include "sweep_logits.h"

/* out = Σ x·y, with a team for each row. */
GPU_FUNCTION void sum_products(const gpu_map_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const gpu_team team = join_team(space, form);
    const gpu_row x_row = row_of(space, &args->x, team.row);
    const gpu_row y_row = row_of(space, &args->y, team.row);
    float sum = 0.0f;
    for (int64_t column = team.first; column < team.end; column += team.step) {
        float x[GPU_MAX_WIDTH], y[GPU_MAX_WIDTH];
        load(form, x_row, column, x);
        load(form, y_row, column, y);
        GPU_UNROLL
        for (int i = 0; i < width_of(form); i++)
            sum += x[i] * y[i];
    }
    sum = team_reduce(TEAM_SUM, team.size, shared, sum);
    if (team.leads)
        write_for_row(space, &args->out, team.row, sum);
}
GPU_ENTRIES(sum_products, gpu_map_args, GPU_TEAM_WORDS, 40)

/* An lse of -inf counts as +inf, which makes every probability 0. */
GPU_FUNCTION void compute_weights(sweeper *self, sweep_tile weights)
{
    compute_logits(self, weights);
    GPU_UNROLL
    for (int query = 0; query < QUERIES_OF(self); query++) {
        const float lse = GPU_AT(float, query_at(self, &self->args->lse, query));
        const float shift = lse == HIDDEN ? -HIDDEN : lse;
        GPU_UNROLL
        for (int key = 0; key < KEYS_OF(self); key++)
            PAIR(self, weights, query, key) =
                exponential(self->form, PAIR(self, weights, query, key) - shift);
    }
}

/* Turns p into ds. */
GPU_FUNCTION void differentiate(sweeper *self, sweep_tile weights)
{
    const gpu_sweep_args *args = self->args;
    sweep_tile products;
    multiply_lines(self, &args->v, &args->dout, args->width, products);
    GPU_UNROLL
    for (int query = 0; query < QUERIES_OF(self); query++) {
        const float delta = GPU_AT(float, query_at(self, &args->delta, query));
        GPU_UNROLL
        for (int key = 0; key < KEYS_OF(self); key++)
            PAIR(self, weights, query, key) *=
                (PAIR(self, products, query, key) - delta) * args->scale;
    }
}

/* A slice of dq's product has one key from each row of the square, so that every thread has a part
 * of its ds. */
GPU_FUNCTION slice_part fetch_keys(const sweeper *self, int slice)
{
    const int32_t key = self->at.own + gpu_thread() / SWEEP_SIDE * SWEEP_OWN + slice;
    return fetch_runs(self, &self->args->k, 1, key,
                      slice < SWEEP_OWN && key < self->at.own_end ? self->args->depth : 0);
}

GPU_FUNCTION void put_ds(const sweeper *self, GPU_SHARED float *buffer, sweep_tile ds, int slice)
{
    const int chosen = own_line(self, slice) < self->at.own_end ? slice : -1;
    float values[SWEEP_MET_BWD];
    GPU_UNROLL
    for (int query = 0; query < SWEEP_MET_BWD; query++) {
        values[query] = 0.0f;
        GPU_UNROLL
        for (int key = 0; key < SWEEP_OWN; key++)
            values[query] = key == chosen ? ds[key][query] : values[query];
    }
    put_four(buffer + SLICE * RIGHT_PITCH + square_row() * PITCH(SWEEP_SIDE * SWEEP_MET_BWD) +
                 square_column() * SWEEP_MET_BWD,
             values);
}

/* ds·k. A row of the square gets the queries that the column of the same number met. */
GPU_FUNCTION void multiply_keys(sweeper *self, sweep_tile ds, sweep_tile products)
{
    sweeper turned = *self;
    turned.own = SWEEP_MET_BWD;
    turned.at.own = 0;
    turned.at.own_end = SWEEP_SIDE * SWEEP_MET_BWD;
    slice_part part = fetch_keys(self, 0);
    clear_tile(products);
    GPU_NO_UNROLL
    for (int slice = 0; slice < SWEEP_OWN; slice++) {
        GPU_SHARED float *buffer = next_buffer(self);
        put_runs(self->form, buffer, part);
        put_ds(self, buffer, ds, slice);
        part = fetch_keys(self, slice + 1);
        gpu_barrier();
        multiply_runs(&turned, buffer, self->args->depth, products);
    }
}

GPU_FUNCTION void add_four(uint64_t address, const float *terms)
{
#ifdef gpu_atomic_add_f32x4
    gpu_atomic_add_f32x4(address, terms);
#else
    GPU_UNROLL
    for (int i = 0; i < 4; i++)
        gpu_atomic_add_f32(address + i * sizeof(float), terms[i]);
#endif
}

GPU_FUNCTION void add_to_dq(sweeper *self, sweep_tile ds)
{
    const gpu_sweep_args *args = self->args;
    sweep_tile terms;
    multiply_keys(self, ds, terms);
    GPU_UNROLL
    for (int i = 0; i < SWEEP_MET_BWD; i++) {
        const int32_t query = self->at.met + i * SWEEP_SIDE + square_row();
        const uint64_t line = line_at(args, &self->at, &args->dq, 0, query);
        GPU_UNROLL
        for (int j = 0; j < 8; j += 4) {
            const int32_t column = self->at.column + j * SWEEP_SIDE + square_column() * 4;
            if (query < self->at.met_end && column < args->depth)
                add_four(line + column * sizeof(float), terms[i] + j);
        }
    }
}

GPU_FUNCTION void sweep_keys(const gpu_sweep_args *args, GPU_SHARED float *shared, int form)
{
    sweeper self = {args,      shared,        form, 1,
                    SWEEP_OWN, SWEEP_MET_BWD, 0,    {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}};
    sweep_tile dk, dv;
    if (!begin_sweep(&self))
        return;
    clear_tile(dk);
    clear_tile(dv);
    GPU_NO_UNROLL
    for (; self.at.met < self.at.met_end; self.at.met += SWEEP_SIDE * SWEEP_MET_BWD) {
        sweep_tile weights;
        compute_weights(&self, weights);
        add_weighted(&self, weights, &args->dout, args->width, dv);
        differentiate(&self, weights);
        add_weighted(&self, weights, &args->q, args->depth, dk);
        if (self.at.column < args->depth)
            add_to_dq(&self, weights);
    }
    write_sums(&self, &args->results[0], args->depth, dk);
    write_sums(&self, &args->results[1], args->width, dv);
}
GPU_FLOAT_ENTRIES(sweep_keys, gpu_sweep_args, SWEEP_WORDS(SWEEP_OWN), 255)
