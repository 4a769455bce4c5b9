/* batch_norm and its gradient, which memory bounds. One launch sums parts of each channel, one of
 * batch_terms.cl joins them and leaves each channel's terms, and one applies those. In the first
 * and the last a thread keeps its bundle of channels, and walks through pixels. */
#include "bundle.h"
#include "moments.h"

#define BATCH_WORDS (TALLY * GPU_BLOCK)

typedef struct batch_thread {
    gpu_crew crew;
    int64_t channel, part, row;
    int32_t steps; /* 0 for a spare thread */
} batch_thread;

GPU_FUNCTION batch_thread join_batch(const gpu_batch_args *args, int form)
{
    const gpu_space *space = &args->space;
    batch_thread own;
    own.part = wide_quotient(block_index(space), &args->by_groups);
    own.crew =
        join_crew(block_index(space) - own.part * args->groups, space->team_shift, args->gap_shift);
    own.channel = own.crew.number * channels_of(form);
    own.row = own.part * own.crew.size + own.crew.member;
    const gpu_divider *by_step = &space->by_shape[args->walk.axis];
    const int64_t step = space->shape[args->walk.axis];
    const int64_t outer = wide_quotient(own.row, &args->walk.by_inner);
    const int64_t place = outer - (int64_t)wide_quotient(outer, by_step) * step;
    own.steps = own.channel < space->columns && own.row < space->rows
                    ? (int32_t)wide_quotient(args->walk.length - place + step - 1, by_step)
                    : 0;
    return own;
}

GPU_FUNCTION gpu_bundle first_bundle(const gpu_batch_args *args, const gpu_operand *operand,
                                     batch_thread own)
{
    const gpu_space *space = &args->space;
    return bundle_at(row_of(space, operand, own.row).address, operand->strides[space->row_rank],
                     own.channel, space->columns);
}

GPU_FUNCTION void write_partials(const gpu_batch_args *args, batch_thread own, int width,
                                 const float *tally)
{
    GPU_UNROLL
    for (int i = 0; i < width; i++) {
        const gpu_words partial = {gpu_bits_from_float(tally[i]),
                                   gpu_bits_from_float(tally[width + i]),
                                   gpu_bits_from_float(tally[2 * width]), 0};
        if (own.crew.member == 0 && own.channel + i < args->space.columns)
            gpu_write(args->partials +
                          ((own.channel + i) * args->parts + own.part) * GPU_PACK_BYTES,
                      partial);
    }
}

/* A thread's few values are summed as distances from its first, which keeps a large mean out. */
GPU_FUNCTION void measure(const gpu_batch_args *args, GPU_SHARED float *shared, int form)
{
    const int width = channels_of(form);
    const batch_thread own = join_batch(args, form);
    gpu_bundle x = first_bundle(args, &args->x, own);
    float tally[TALLY] = {0}, pivots[GPU_MAX_WIDTH] = {0}, values[GPU_MAX_WIDTH];
    gpu_words held[GPU_GROUP];
    GPU_NO_UNROLL
    for (int32_t left = own.steps; left > 0; left -= GPU_GROUP) {
        fetch_group(form, &x, args->x_step, left, held);
        GPU_UNROLL
        for (int i = 0; i < GPU_GROUP; i++) {
            unpack_bundle(form, held[i], values);
            GPU_UNROLL
            for (int j = 0; j < width; j++) {
                if (i == 0 && left == own.steps && gpu_abs(values[j]) < GPU_INFINITY)
                    pivots[j] = values[j];
                if (i < left) {
                    tally[j] += values[j] - pivots[j];
                    tally[width + j] += (values[j] - pivots[j]) * (values[j] - pivots[j]);
                }
            }
        }
    }
    tally[2 * width] = (float)own.steps;
    const float share = 1.0f / gpu_max(tally[2 * width], 1.0f);
    GPU_UNROLL
    for (int j = 0; j < width; j++) {
        tally[width + j] -= tally[j] * share * tally[j];
        tally[j] = pivots[j] + tally[j] * share;
    }
    join_moments(own.crew, shared, width, tally);
    write_partials(args, own, width, tally);
}
BUNDLE_ENTRIES(measure, gpu_batch_args, BATCH_WORDS, 64)

/* The sums of dout, and of dout * (x - mean). */
GPU_FUNCTION void project(const gpu_batch_args *args, GPU_SHARED float *shared, int form)
{
    const int width = channels_of(form);
    const batch_thread own = join_batch(args, form);
    gpu_bundle x = first_bundle(args, &args->x, own);
    gpu_bundle dout = first_bundle(args, &args->dout, own);
    float tally[TALLY] = {0}, other[TALLY], means[GPU_MAX_WIDTH];
    float values[GPU_MAX_WIDTH], douts[GPU_MAX_WIDTH];
    gpu_words held[GPU_GROUP], held_douts[GPU_GROUP];
    GPU_UNROLL
    for (int j = 0; j < width; j++)
        means[j] = GPU_AT(
            float, table_at(&args->mean, smaller(own.channel + j, args->space.columns - 1), 0));
    GPU_NO_UNROLL
    for (int32_t left = own.steps; left > 0; left -= GPU_GROUP) {
        fetch_group(form, &x, args->x_step, left, held);
        fetch_group(form, &dout, args->dout_step, left, held_douts);
        GPU_UNROLL
        for (int i = 0; i < GPU_GROUP; i++) {
            unpack_bundle(form, held[i], values);
            unpack_bundle(form, held_douts[i], douts);
            GPU_UNROLL
            for (int j = 0; j < width; j++) {
                if (i < left) {
                    tally[j] += douts[j];
                    tally[width + j] += douts[j] * (values[j] - means[j]);
                }
            }
        }
    }
    sum_crew(own.crew, shared, 2 * width, tally, other);
    write_partials(args, own, width, tally);
}
BUNDLE_ENTRIES(project, gpu_batch_args, BATCH_WORDS, 80)

GPU_FUNCTION void read_terms(const gpu_batch_args *args, int form, int term, int64_t channel,
                             float *values)
{
    GPU_UNROLL
    for (int i = 0; i < channels_of(form); i += 4)
        unpack(GPU_F32, gpu_read(args->terms + term * args->term_bytes + (channel + i) * 4),
               values + i);
}

GPU_FUNCTION void apply(const gpu_batch_args *args, int form, int has_dout)
{
    const batch_thread own = join_batch(args, form);
    gpu_bundle x = first_bundle(args, &args->x, own);
    gpu_bundle dout = first_bundle(args, &args->dout, own);
    gpu_bundle out = first_bundle(args, &args->out, own);
    float terms[GPU_TERM_COUNT][GPU_MAX_WIDTH], values[GPU_MAX_WIDTH], douts[GPU_MAX_WIDTH];
    gpu_words held[GPU_GROUP], held_douts[GPU_GROUP];
    if (!own.steps)
        return;
    GPU_UNROLL
    for (int term = 0; term < GPU_GAIN + has_dout; term++)
        read_terms(args, form, term, own.channel, terms[term]);
    GPU_NO_UNROLL
    for (int32_t left = own.steps; left > 0; left -= GPU_GROUP) {
        fetch_group(form, &x, args->x_step, left, held);
        if (has_dout)
            fetch_group(form, &dout, args->dout_step, left, held_douts);
        GPU_UNROLL
        for (int i = 0; i < GPU_GROUP; i++) {
            unpack_bundle(form, held[i], values);
            if (has_dout)
                unpack_bundle(form, held_douts[i], douts);
            GPU_UNROLL
            for (int j = 0; j < channels_of(form); j++) {
                values[j] =
                    (values[j] - terms[GPU_CENTRE][j]) * terms[GPU_SLOPE][j] + terms[GPU_SHIFT][j];
                if (has_dout)
                    values[j] = (values[j] + douts[j]) * terms[GPU_GAIN][j];
            }
            if (i < left)
                store_bundle(form, out, values);
            out.address += args->out_step;
        }
    }
}

GPU_FUNCTION void normalise(const gpu_batch_args *args, GPU_SHARED float *shared, int form)
{
    apply(args, form, 0);
}
BUNDLE_ENTRIES(normalise, gpu_batch_args, 1, 64)

GPU_FUNCTION void differentiate(const gpu_batch_args *args, GPU_SHARED float *shared, int form)
{
    apply(args, form, 1);
}
BUNDLE_ENTRIES(differentiate, gpu_batch_args, 1, 128)
