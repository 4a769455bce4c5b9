/* The first three launches of top_p_sampling for long rows, which shorten each to two lists.
 *
 * `survey` fits a ruler to a sample of the row, and `weigh` sums the weights in each of its bins.
 * That tells the bin in which the kept prefix ends, and so bounds its weight and the bins in which
 * the draw can fall. `shortlist` lists the tokens of those bins. The last two split a row among
 * blocks, and each reads it once. */
#include "top_p_ruler.h"

#define OWN_TOKENS (GPU_TOKEN_TILE / GPU_BLOCK)

/* A block for each row. */
GPU_FUNCTION void survey(const gpu_top_p_args *args, GPU_SHARED float *shared, int form)
{
    GPU_SHARED gpu_surveyor *surveyor = (GPU_SHARED gpu_surveyor *)shared;
    const gpu_row probs = row_of(&args->space, &args->probs, block_index(&args->space));
    GPU_GLOBAL gpu_ranking *ranking = ranking_of(args, block_index(&args->space));
    uint32_t bits[SAMPLES];
    GPU_UNROLL
    for (int i = 0; i < SAMPLES; i++)
        bits[i] = bits_of_token(args, probs, index_of_sample(args, i));
    for (uint32_t bin = gpu_thread(); bin < GPU_BINS; bin += GPU_BLOCK)
        ranking->weights[bin] = ranking->counts[bin] = 0;
    GPU_UNROLL
    for (int i = 0; i < SAMPLES; i++)
        bits[i] = has_weight(bits[i]) ? bits[i] : 0;
    const gpu_ruler ruler = fit_ruler(args, surveyor, bits);
    if (ruler.is_crowded)
        write_dividers(surveyor, ranking, key_of_token(bits[0], index_of_sample(args, 0)));
    if (gpu_thread() == 0) {
        write_ruler(&ranking->ruler, ruler);
        ranking->lengths = 0;
    }
}
GPU_ANY_ENTRY(survey, gpu_top_p_args, sizeof(gpu_surveyor) / 4, 40)

/* A block's share of a row. */
typedef struct gpu_part {
    int64_t row;
    gpu_row probs;
    uint32_t start;
} gpu_part;

GPU_FUNCTION gpu_part part_at(const gpu_top_p_args *args, int64_t index)
{
    gpu_part part;
    part.row = (int64_t)quotient_of(index, &args->by_parts);
    part.probs = row_of(&args->space, &args->probs, part.row);
    part.start = (uint32_t)(index - part.row * args->parts) * args->tiles * GPU_TOKEN_TILE;
    return part;
}

/* The index of a thread's token `number`, counted through its tiles. */
GPU_FUNCTION uint32_t index_in_part(gpu_part part, uint32_t number)
{
    return part.start + (number / NEIGHBOURS * GPU_BLOCK + gpu_thread()) * NEIGHBOURS +
           number % NEIGHBOURS;
}

typedef struct gpu_fetched {
    gpu_words packs[OWN_TOKENS];
} gpu_fetched;

/* What lies beyond the part or the row is 0. */
GPU_FUNCTION void fetch_tile(const gpu_top_p_args *args, int form, gpu_part part, uint32_t tile,
                             gpu_fetched *out)
{
    const uint32_t end = tile < args->tiles ? (uint32_t)args->space.columns : 0;
    GPU_UNROLL
    for (int i = 0; i < OWN_TOKENS; i += width_of(form)) {
        const uint32_t index = tile * GPU_TOKEN_TILE + index_in_part(part, i);
        out->packs[i] = fetch_if(form != GPU_ANY && index < end, form, part.probs, index);
        if (form == GPU_ANY && index < end)
            out->packs[i].x = bits_of_token(args, part.probs, index);
    }
}

GPU_FUNCTION void unpack_tile(int form, const gpu_fetched *fetched, uint32_t *bits)
{
    float values[OWN_TOKENS];
    GPU_UNROLL
    for (int i = 0; i < OWN_TOKENS; i += width_of(form))
        unpack(form, fetched->packs[i], values + i);
    GPU_UNROLL
    for (int i = 0; i < OWN_TOKENS; i++)
        bits[i] = gpu_bits_from_float(values[i]);
}

/* Atomics on one bin take turns, so neighbours that share theirs are added at once. */
GPU_FUNCTION void weigh_neighbours(const gpu_top_p_args *args, GPU_SHARED gpu_histogram *histogram,
                                   const uint32_t *bits, const uint32_t *bins)
{
    uint32_t differences = 0;
    GPU_UNROLL
    for (int i = 0; i < NEIGHBOURS; i++)
        differences |= bins[i] ^ bins[0];
    if (differences) {
        GPU_UNROLL
        for (int i = 0; i < NEIGHBOURS; i++)
            if (bins[i] < GPU_BINS)
                add_to_bin(histogram, bins[i],
                           mass_of(weight_of(args, gpu_float_from_bits(bits[i])), args->has_top_k));
    } else if (bins[0] < GPU_BINS) {
        uint64_t weight = 0;
        GPU_UNROLL
        for (int i = 0; i < NEIGHBOURS; i++)
            weight += weight_of(args, gpu_float_from_bits(bits[i]));
        add_to_bin(histogram, bins[0], mass_of(weight, args->has_top_k * NEIGHBOURS));
    }
}

/* The largest bits, which tell whether a float is above 1 or negative. */
typedef struct gpu_extremes {
    int32_t as_signed;
    uint32_t as_unsigned;
} gpu_extremes;

GPU_FUNCTION gpu_extremes extremes_with(gpu_extremes old, uint32_t bits)
{
    old.as_signed = (int32_t)bits > old.as_signed ? (int32_t)bits : old.as_signed;
    old.as_unsigned = bits > old.as_unsigned ? bits : old.as_unsigned;
    return old;
}

GPU_FUNCTION void weigh(const gpu_top_p_args *args, GPU_SHARED float *shared, int form)
{
    GPU_SHARED gpu_histogram *histogram = (GPU_SHARED gpu_histogram *)shared;
    const gpu_part part = part_at(args, block_index(&args->space));
    GPU_GLOBAL gpu_ranking *ranking = ranking_of(args, part.row);
    const gpu_ruler ruler = read_ruler(&ranking->ruler);
    gpu_fetched fetched;
    gpu_extremes extremes = {0, 0};
    fetch_tile(args, form, part, 0, &fetched);
    clear_histogram(histogram);
    GPU_NO_UNROLL
    for (uint32_t tile = 0; tile < args->tiles; tile++) {
        uint32_t bits[OWN_TOKENS], bins[NEIGHBOURS];
        unpack_tile(form, &fetched, bits);
        fetch_tile(args, form, part, tile + 1, &fetched);
        GPU_UNROLL
        for (int i = 0; i < OWN_TOKENS; i++)
            extremes = extremes_with(extremes, bits[i]);
        GPU_UNROLL
        for (int i = 0; i < OWN_TOKENS; i += NEIGHBOURS) {
            bin_neighbours(args, ranking, ruler, bits + i,
                           index_in_part(part, tile * OWN_TOKENS + i), bins);
            weigh_neighbours(args, histogram, bits + i, bins);
        }
    }
    if (extremes.as_signed > (int32_t)BITS_OF_ONE || extremes.as_unsigned > BITS_OF_MINUS_ZERO)
        report_fault(&args->space, GPU_FAULT_WEIGHT);
    gpu_barrier();
    for (uint32_t bin = gpu_thread(); bin < GPU_BINS; bin += GPU_BLOCK) {
        const gpu_mass mass = mass_in_bin(histogram, bin);
        if (mass.weight)
            gpu_atomic_add64((uint64_t)(ranking->weights + bin), mass.weight);
        if (mass.count)
            gpu_atomic_add32((uint64_t)(ranking->counts + bin), mass.count);
    }
}
GPU_ENTRIES(weigh, gpu_top_p_args, sizeof(gpu_histogram) / 4, 64)

typedef struct gpu_lister {
    gpu_sub_group_sums sums;
    gpu_find cut, first_draw, last_draw;
    uint64_t starts;     /* of the block's tokens in the two lists */
    uint32_t lengths[2]; /* of those */
} gpu_lister;

/* False for a row of zeros. */
GPU_FUNCTION int choose_bins(const gpu_top_p_args *args, GPU_SHARED gpu_lister *lister, int64_t row)
{
    GPU_GLOBAL const gpu_ranking *ranking = ranking_of(args, row);
    const gpu_mass goal = cut_goal(args, read_for_row(&args->space, &args->p, row));
    const float u = read_for_row(&args->space, &args->u, row);
    gpu_bins bins;
    GPU_UNROLL
    for (int i = 0; i < OWN_BINS; i++) {
        const uint32_t bin = gpu_thread() * OWN_BINS + i;
        bins.own[i] = mass_of(ranking->weights[bin], ranking->counts[bin]);
    }
    sum_bins(&lister->sums, &bins);
    if (bins.all.weight == 0)
        return 0;
    find_bin(&bins, goal, &lister->cut);
    gpu_barrier();
    const gpu_find cut = lister->cut;
    find_bin(&bins, draw_goal(u, cut.before.weight + 1), &lister->first_draw);
    find_bin(&bins, draw_goal(u, cut.before.weight + cut.own.weight), &lister->last_draw);
    gpu_barrier();
    return 1;
}

/* A bit for each neighbour. */
GPU_FUNCTION uint32_t mark_within(const uint32_t *bins, uint32_t first, uint32_t last)
{
    uint32_t marks = 0;
    GPU_UNROLL
    for (int i = 0; i < NEIGHBOURS; i++)
        marks |= bins[i] - first <= last - first ? 1u << i : 0;
    return marks;
}

/* Appends the tokens whose numbers are set in `marks`, as far as the list has room. */
GPU_FUNCTION void append_marked(const gpu_top_p_args *args, gpu_part part, int which,
                                uint32_t place, uint64_t marks)
{
    GPU_NO_UNROLL
    for (; marks && place < args->capacity; place++) {
        const uint32_t number = 63 - gpu_leading_zeros(marks), index = index_in_part(part, number);
        shortlist_of(args, part.row, which)[place] =
            key_of_token(bits_of_token(args, part.probs, index), index);
        marks ^= (uint64_t)1 << number;
    }
}

/* The block takes its room in both lists with one atomic. */
GPU_FUNCTION void append_both(const gpu_top_p_args *args, GPU_SHARED gpu_lister *lister,
                              gpu_part part, const uint64_t *marks)
{
    uint32_t places[2] = {0, 0};
    GPU_UNROLL
    for (int which = 0; which < 2; which++)
        if (marks[which])
            places[which] =
                gpu_shared_add32(lister->lengths + which, (uint32_t)gpu_popcount(marks[which]));
    gpu_barrier();
    if (gpu_thread() == 0)
        lister->starts = gpu_atomic_add64((uint64_t)&ranking_of(args, part.row)->lengths,
                                          (uint64_t)lister->lengths[1] << 32 | lister->lengths[0]);
    gpu_barrier();
    GPU_UNROLL
    for (int which = 0; which < 2; which++)
        append_marked(args, part, which, (uint32_t)(lister->starts >> 32 * which) + places[which],
                      marks[which]);
}

/* It goes backwards, since what `weigh` read last is the likeliest to be cached. */
GPU_FUNCTION void shortlist(const gpu_top_p_args *args, GPU_SHARED float *shared, int form)
{
    GPU_SHARED gpu_lister *lister = (GPU_SHARED gpu_lister *)shared;
    const gpu_space *space = &args->space;
    const gpu_part part = part_at(args, space->rows * args->parts - 1 - block_index(space));
    GPU_GLOBAL gpu_ranking *ranking = ranking_of(args, part.row);
    const gpu_ruler ruler = read_ruler(&ranking->ruler);
    gpu_fetched fetched;
    fetch_tile(args, form, part, args->tiles - 1, &fetched);
    if (gpu_thread() < 2)
        lister->lengths[gpu_thread()] = 0;
    if (!choose_bins(args, lister, part.row))
        return;
    if (gpu_thread() == 0 && part.start == 0) {
        ranking->weight_before_cut = lister->cut.before.weight;
        ranking->count_before_cut = lister->cut.before.count;
        ranking->weight_before_draw = lister->first_draw.before.weight;
    }
    const uint32_t cut = lister->cut.index, first_draw = lister->first_draw.index;
    const uint32_t last_draw = lister->last_draw.index;
    uint64_t marks[2] = {0, 0};
    GPU_NO_UNROLL
    for (uint32_t tile = args->tiles - 1; tile < args->tiles; tile--) {
        uint32_t bits[OWN_TOKENS], bins[NEIGHBOURS], cuts = 0, draws = 0;
        unpack_tile(form, &fetched, bits);
        fetch_tile(args, form, part, tile - 1, &fetched);
        GPU_UNROLL
        for (int i = 0; i < OWN_TOKENS; i += NEIGHBOURS) {
            bin_neighbours(args, ranking, ruler, bits + i,
                           index_in_part(part, tile * OWN_TOKENS + i), bins);
            cuts |= mark_within(bins, cut, cut) << i;
            draws |= mark_within(bins, first_draw, last_draw) << i;
        }
        marks[0] = marks[0] << OWN_TOKENS | cuts;
        marks[1] = marks[1] << OWN_TOKENS | draws;
    }
    append_both(args, lister, part, marks);
}
GPU_ENTRIES(shortlist, gpu_top_p_args, sizeof(gpu_lister) / 4, 64)
