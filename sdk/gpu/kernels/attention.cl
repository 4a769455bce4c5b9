/* attention and attention_varlen. A block takes 128 queries, or 16 if there are few, through the
 * keys in tiles of 128 with a running softmax; sweep_tile.h says what bounds it. Where that leaves
 * the device idle, the keys are split over blocks and join_splits puts their results together. */
#include "sweep_logits.h"

/* For a thread's lines: the greatest logit, and its own part of the total weight. */
typedef struct running_softmax {
    float most[SWEEP_OWN], weight[SWEEP_OWN];
} running_softmax;

/* Turns the logits into weights, and fades what earlier tiles summed. */
GPU_FUNCTION void weigh(const sweeper *self, sweep_tile logits, running_softmax *state,
                        sweep_tile sums)
{
    GPU_UNROLL
    for (int i = 0; i < self->own; i++) {
        float most = state->most[i];
        GPU_UNROLL
        for (int j = 0; j < SWEEP_MET; j++)
            most = gpu_max(most, logits[i][j]);
        most = combine_row(TEAM_MAX, most);
        const float fade = exponential(self->form, state->most[i] - most);
        state->most[i] = most;
        state->weight[i] *= fade;
        GPU_UNROLL
        for (int j = 0; j < SWEEP_MET; j++) {
            logits[i][j] = exponential(self->form, logits[i][j] - most);
            state->weight[i] += logits[i][j];
            sums[i][j] *= fade;
        }
    }
}

GPU_FUNCTION void write_statistics(const sweeper *self, int32_t line, float most, float weight)
{
    const gpu_sweep_args *args = self->args;
    if (args->statistics.address) {
        const uint64_t statistics = result_at(args, &self->at, &args->statistics, 0, line);
        GPU_AT(float, statistics) = most;
        GPU_AT(float, statistics + 4) = weight;
    } else if (args->lse.address) {
        GPU_AT(float, line_at(args, &self->at, &args->lse, 0, line)) = most + gpu_log(weight);
    }
}

/* A line without any weight gives 0. What is yet to be joined stays undivided. */
GPU_FUNCTION void finish_lines(const sweeper *self, const running_softmax *state, sweep_tile sums)
{
    GPU_UNROLL
    for (int i = 0; i < self->own; i++) {
        const float weight = combine_row(TEAM_SUM, state->weight[i]);
        const float share = self->args->statistics.address || weight == 0.0f
                                ? 1.0f
                                : gpu_quick_divide(1.0f, weight);
        GPU_UNROLL
        for (int j = 0; j < SWEEP_MET; j++)
            sums[i][j] *= share;
        if (square_column() == 0 && self->at.column == 0 && own_line(self, i) < self->at.own_end)
            write_statistics(self, own_line(self, i), state->most[i], weight);
    }
}

GPU_FUNCTION void attend(const gpu_sweep_args *args, GPU_SHARED float *shared, int form, int own)
{
    sweeper self = {args, shared, form, 0, own, SWEEP_MET, 0, {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}};
    running_softmax state;
    sweep_tile sums;
    if (!begin_sweep(&self))
        return;
    clear_tile(sums);
    /* Finite, so that a first tile of nothing but -inf gives weights of 0 and not NaN. */
    GPU_UNROLL
    for (int i = 0; i < SWEEP_OWN; i++) {
        state.most[i] = GPU_LOWEST;
        state.weight[i] = 0.0f;
    }
    GPU_NO_UNROLL
    for (; self.at.met < self.at.met_end; self.at.met += SWEEP_SIDE * SWEEP_MET) {
        sweep_tile logits;
        compute_logits(&self, logits);
        weigh(&self, logits, &state, sums);
        add_weighted(&self, logits, &args->v, args->width, sums);
    }
    finish_lines(&self, &state, sums);
    write_sums(&self, &args->results[0], args->width, sums);
}

GPU_FUNCTION void attend_many(const gpu_sweep_args *args, GPU_SHARED float *shared, int form)
{
    attend(args, shared, form, SWEEP_OWN);
}
GPU_FLOAT_ENTRIES(attend_many, gpu_sweep_args, SWEEP_WORDS(SWEEP_OWN), 255)

GPU_FUNCTION void attend_few(const gpu_sweep_args *args, GPU_SHARED float *shared, int form)
{
    attend(args, shared, form, SWEEP_OWN_FEW);
}
GPU_FLOAT_ENTRIES(attend_few, gpu_sweep_args, SWEEP_WORDS(SWEEP_OWN_FEW), 80)

/* A thread for each element. */
GPU_FUNCTION void join_splits(const gpu_sweep_join_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    int64_t row, column;
    (void)shared;
    if (!take_columns(space, 1, &row, &column))
        return;
    const uint64_t parts = address_of(form, row_of(space, &args->parts, row), column);
    const uint64_t statistics = row_of(space, &args->statistics, row).address;
    const int is_weighted = args->statistics.address != 0;
    float most = GPU_LOWEST, weight = 0.0f, sum = 0.0f;
    for (int split = 0; is_weighted && split < args->splits; split++)
        most = gpu_max(most, GPU_AT(float, statistics + split * args->statistics_bytes));
    for (int split = 0; split < args->splits; split++) {
        const uint64_t its = statistics + split * args->statistics_bytes;
        const float fade = is_weighted ? gpu_exp(GPU_AT(float, its) - most) : 1.0f;
        weight += is_weighted ? fade * GPU_AT(float, its + 4) : 0.0f;
        sum += fade * GPU_AT(float, parts + split * args->part_bytes);
    }
    write_float(args->out.dtype, address_of(form, row_of(space, &args->out, row), column),
                weight == 0.0f ? sum : sum / weight);
    if (args->lse.address && column == 0)
        write_for_row(space, &args->lse, row, most + gpu_log(weight));
}
GPU_ANY_ENTRY(join_splits, gpu_sweep_join_args, 1, 32)

/* A thread for each element. */
GPU_FUNCTION void pad_rows(const gpu_sweep_pad_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    int64_t row, column;
    float value = 0.0f;
    (void)shared;
    if (!take_columns(space, 1, &row, &column))
        return;
    if (column < args->length)
        load(form, row_of(space, &args->x, row), column, &value);
    store(form, row_of(space, &args->out, row), column, &value);
}
GPU_ANY_ENTRY(pad_rows, gpu_sweep_pad_args, 1, 32)
