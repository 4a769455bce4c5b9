/* attention_bwd and attention_varlen_bwd. One sweep owns 128 queries and sums dq, another owns 128
 * keys and sums dk and dv; both meet 64 lines at a time. Each makes p and ds anew, which costs
 * seven products where five would do, but no sum is shared between blocks, so the bits always
 * repeat. */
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
    multiply_lines(self, self->by_key ? &args->v : &args->dout,
                   self->by_key ? &args->dout : &args->v, args->width, products);
    GPU_UNROLL
    for (int query = 0; query < QUERIES_OF(self); query++) {
        const float delta = GPU_AT(float, query_at(self, &args->delta, query));
        GPU_UNROLL
        for (int key = 0; key < KEYS_OF(self); key++)
            PAIR(self, weights, query, key) *=
                (PAIR(self, products, query, key) - delta) * args->scale;
    }
}

GPU_FUNCTION void sum_gradients(const gpu_sweep_args *args, GPU_SHARED float *shared, int form,
                                int by_key)
{
    sweeper self = {args,      shared,        form, by_key,
                    SWEEP_OWN, SWEEP_MET_BWD, 0,    {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}};
    sweep_tile sums, value_sums;
    if (!begin_sweep(&self))
        return;
    clear_tile(sums);
    clear_tile(value_sums);
    GPU_NO_UNROLL
    for (; self.at.met < self.at.met_end; self.at.met += SWEEP_SIDE * SWEEP_MET_BWD) {
        sweep_tile weights;
        compute_weights(&self, weights);
        if (by_key)
            add_weighted(&self, weights, &args->dout, args->width, value_sums);
        differentiate(&self, weights);
        add_weighted(&self, weights, by_key ? &args->q : &args->k, args->depth, sums);
    }
    write_sums(&self, &args->results[0], args->depth, sums);
    if (by_key)
        write_sums(&self, &args->results[1], args->width, value_sums);
}

GPU_FUNCTION void sweep_queries(const gpu_sweep_args *args, GPU_SHARED float *shared, int form)
{
    sum_gradients(args, shared, form, 0);
}
GPU_FLOAT_ENTRIES(sweep_queries, gpu_sweep_args, SWEEP_WORDS(SWEEP_OWN), 255)

GPU_FUNCTION void sweep_keys(const gpu_sweep_args *args, GPU_SHARED float *shared, int form)
{
    sum_gradients(args, shared, form, 1);
}
GPU_FLOAT_ENTRIES(sweep_keys, gpu_sweep_args, SWEEP_WORDS(SWEEP_OWN), 255)
