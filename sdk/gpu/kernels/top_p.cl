/* top_p_sampling, with a block for each row; bound by latency. It searches twice: for the end of
 * the kept prefix, then for the draw. A search narrows a range of keys by histograms until few
 * tokens are left, and ranks those. It reads a shortlist from top_p_lists.cl, or the row itself if
 * that is short or the list has overflowed. */
#include "top_p.h"

#define FEW 48         /* tokens that are quicker to rank than to narrow */
#define KEYS_AT_ONCE 8 /* that a thread has in flight */
#define NO_KEY (-1)

typedef struct gpu_token {
    int64_t key;
    uint64_t weight;
} gpu_token;

typedef struct gpu_searcher {
    gpu_histogram histogram;
    gpu_sub_group_sums sums;
    gpu_find find;
    gpu_token tokens[FEW];
    uint32_t collected;
    uint32_t reserved;
    float for_teams[GPU_TEAM_WORDS];
} gpu_searcher;

/* The tokens of a list, or without one of the row, whose keys are from `low` to `high`. */
typedef struct gpu_candidates {
    GPU_GLOBAL const int64_t *list;
    gpu_row probs;
    uint32_t length;
    uint32_t count; /* at most so many are in the range */
    int64_t low, high;
    gpu_mass before; /* of the row's tokens that come before the range */
} gpu_candidates;

GPU_FUNCTION gpu_candidates candidates_of(const gpu_top_p_args *args, int64_t row, int which)
{
    gpu_candidates all;
    all.list = 0;
    all.probs = row_of(&args->space, &args->probs, row);
    all.length = all.count = (uint32_t)args->space.columns;
    all.low = 0;
    all.high = key_of_token(0, 0);
    all.before = mass_of(0, 0);
    if (!args->rankings)
        return all;
    GPU_GLOBAL const gpu_ranking *ranking = ranking_of(args, row);
    const uint32_t length = (uint32_t)(ranking->lengths >> 32 * which);
    if (length == 0 || length > args->capacity)
        return all;
    all.list = shortlist_of(args, row, which);
    all.length = all.count = length;
    all.before = which ? mass_of(ranking->weight_before_draw, 0)
                       : mass_of(ranking->weight_before_cut, (uint32_t)ranking->count_before_cut);
    return all;
}

GPU_FUNCTION void read_row_keys(const gpu_top_p_args *args, const gpu_candidates *from,
                                uint32_t first, int64_t *keys)
{
    uint32_t bits[KEYS_AT_ONCE];
    int is_faulty = 0;
    GPU_UNROLL
    for (int i = 0; i < KEYS_AT_ONCE; i++) {
        const uint32_t index = first + i * GPU_BLOCK;
        bits[i] = index < from->length ? bits_of_token(args, from->probs, index) : 0;
    }
    GPU_UNROLL
    for (int i = 0; i < KEYS_AT_ONCE; i++) {
        keys[i] = has_weight(bits[i]) ? key_of_token(bits[i], first + i * GPU_BLOCK) : NO_KEY;
        is_faulty |= is_outside(bits[i], BITS_OF_ONE);
    }
    if (is_faulty)
        report_fault(&args->space, GPU_FAULT_WEIGHT);
}

/* Those at `first`, `first` + GPU_BLOCK and so on. */
GPU_FUNCTION void read_keys(const gpu_top_p_args *args, const gpu_candidates *from, uint32_t first,
                            int64_t *keys)
{
    if (from->list) {
        GPU_UNROLL
        for (int i = 0; i < KEYS_AT_ONCE; i++)
            keys[i] =
                first + i * GPU_BLOCK < from->length ? from->list[first + i * GPU_BLOCK] : NO_KEY;
    } else {
        read_row_keys(args, from, first, keys);
    }
}

GPU_FUNCTION int is_candidate(const gpu_candidates *from, int64_t key)
{
    return key >= from->low && key <= from->high;
}

GPU_FUNCTION uint64_t weight_of_key(const gpu_top_p_args *args, int64_t key)
{
    return weight_of(args, gpu_float_from_bits(BITS_OF_ONE - (uint32_t)(key >> INDEX_BITS)));
}

/* Draws the range in to the keys that it holds. With none, `high` is NO_KEY. */
GPU_FUNCTION void tighten(const gpu_top_p_args *args, GPU_SHARED gpu_searcher *searcher,
                          gpu_candidates *from)
{
    int64_t keys[KEYS_AT_ONCE], low = from->high, high = NO_KEY;
    GPU_NO_UNROLL
    for (uint32_t first = gpu_thread(); first < from->length; first += KEYS_AT_ONCE * GPU_BLOCK) {
        read_keys(args, from, first, keys);
        GPU_UNROLL
        for (int i = 0; i < KEYS_AT_ONCE; i++) {
            low = keys[i] >= from->low && keys[i] < low ? keys[i] : low;
            high = keys[i] <= from->high && keys[i] > high ? keys[i] : high;
        }
    }
    from->low = -team_reduce_integers(TEAM_MAX, GPU_BLOCK, searcher->for_teams, -low);
    from->high = team_reduce_integers(TEAM_MAX, GPU_BLOCK, searcher->for_teams, high);
}

/* Leaves the one of GPU_BINS parts of the range in which the goal is reached. */
GPU_FUNCTION void narrow(const gpu_top_p_args *args, GPU_SHARED gpu_searcher *searcher,
                         gpu_candidates *from, gpu_mass goal)
{
    const uint64_t spread = (uint64_t)(from->high - from->low) / GPU_BINS;
    const int shift = spread ? 64 - gpu_leading_zeros(spread) : 0;
    int64_t keys[KEYS_AT_ONCE];
    gpu_bins bins;
    clear_histogram(&searcher->histogram);
    GPU_NO_UNROLL
    for (uint32_t first = gpu_thread(); first < from->length; first += KEYS_AT_ONCE * GPU_BLOCK) {
        read_keys(args, from, first, keys);
        GPU_UNROLL
        for (int i = 0; i < KEYS_AT_ONCE; i++)
            if (is_candidate(from, keys[i]))
                add_to_bin(&searcher->histogram, (uint32_t)((keys[i] - from->low) >> shift),
                           mass_of(weight_of_key(args, keys[i]), 1));
    }
    gpu_barrier();
    GPU_UNROLL
    for (int i = 0; i < OWN_BINS; i++)
        bins.own[i] = mass_in_bin(&searcher->histogram, gpu_thread() * OWN_BINS + i);
    sum_bins(&searcher->sums, &bins);
    find_bin(&bins, mass_minus(goal, from->before), &searcher->find);
    gpu_barrier();
    const gpu_find find = searcher->find;
    from->low += (int64_t)find.index << shift;
    from->high = smaller(from->high, from->low + ((int64_t)1 << shift) - 1);
    from->before = mass_plus(from->before, find.before);
    from->count = find.own.count;
}

/* Puts at most FEW candidates into shared memory, in any order, and returns their number. */
GPU_FUNCTION uint32_t collect(const gpu_top_p_args *args, GPU_SHARED gpu_searcher *searcher,
                              const gpu_candidates *from)
{
    int64_t keys[KEYS_AT_ONCE];
    if (gpu_thread() == 0)
        searcher->collected = 0;
    gpu_barrier();
    GPU_NO_UNROLL
    for (uint32_t first = gpu_thread(); first < from->length; first += KEYS_AT_ONCE * GPU_BLOCK) {
        read_keys(args, from, first, keys);
        GPU_UNROLL
        for (int i = 0; i < KEYS_AT_ONCE; i++) {
            if (is_candidate(from, keys[i])) {
                const gpu_token token = {keys[i], weight_of_key(args, keys[i])};
                searcher->tokens[gpu_shared_add32(&searcher->collected, 1u)] = token;
            }
        }
    }
    gpu_barrier();
    return searcher->collected;
}

/* Places token `own` among `count`, and gives the mass of all. */
GPU_FUNCTION gpu_find rank_token(GPU_SHARED const gpu_token *tokens, uint32_t count, uint32_t own,
                                 gpu_mass *out_all)
{
    const gpu_token token = tokens[own];
    gpu_find find = {mass_of(0, 0), mass_of(token.weight, 1),
                     (uint32_t)token.key % (1u << INDEX_BITS)};
    *out_all = mass_of(0, 0);
    for (uint32_t i = 0; i < count; i++) {
        const gpu_mass other = mass_of(tokens[i].weight, 1);
        *out_all = mass_plus(*out_all, other);
        if (tokens[i].key < token.key)
            find.before = mass_plus(find.before, other);
    }
    return find;
}

/* Finds the token at which the goal is reached, and returns the weight up to and with it: 0 for a
 * row of zeros. */
GPU_FUNCTION uint64_t search(const gpu_top_p_args *args, GPU_SHARED gpu_searcher *searcher,
                             gpu_candidates from, gpu_mass goal, uint32_t *out_index)
{
    while (from.count > FEW) {
        tighten(args, searcher, &from);
        if (from.high == NO_KEY)
            return 0;
        narrow(args, searcher, &from, goal);
    }
    const uint32_t count = collect(args, searcher, &from);
    if (gpu_thread() < count) {
        gpu_mass all;
        const gpu_find own = rank_token(searcher->tokens, count, gpu_thread(), &all);
        if (is_decisive(own.before, own.own, all, mass_minus(goal, from.before)))
            searcher->find = own;
    }
    gpu_barrier();
    const gpu_find find = searcher->find;
    *out_index = find.index;
    return count ? from.before.weight + find.before.weight + find.own.weight : 0;
}

GPU_FUNCTION int are_in_range(float p, float u)
{
    return !is_outside(gpu_bits_from_float(p), BITS_OF_INFINITY) &&
           !is_outside(gpu_bits_from_float(u), BITS_OF_ONE);
}

GPU_FUNCTION void draw(const gpu_top_p_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const int64_t row = block_index(space);
    const float p = read_for_row(space, &args->p, row), u = read_for_row(space, &args->u, row);
    gpu_mass goal = cut_goal(args, p);
    uint64_t total = 1;
    uint32_t index = 0;
    GPU_NO_UNROLL
    for (int which = 0; which < 2 && total; which++) {
        total = search(args, (GPU_SHARED gpu_searcher *)shared, candidates_of(args, row, which),
                       goal, &index);
        goal = draw_goal(u, total);
    }
    if (gpu_thread() != 0)
        return;
    if (total && are_in_range(p, u))
        GPU_AT(int64_t, row_of(space, &args->ids, row).address) = index;
    else
        report_fault(space, GPU_FAULT_WEIGHT);
}
GPU_ANY_ENTRY(draw, gpu_top_p_args, sizeof(gpu_searcher) / 4, 80)

typedef struct gpu_tiny_rows {
    gpu_token tokens[GPU_BLOCK];
    uint64_t totals[GPU_BLOCK];
} gpu_tiny_rows;

/* A team for each row, with a thread for each token. */
GPU_FUNCTION void draw_tiny(const gpu_top_p_args *args, GPU_SHARED float *shared, int form)
{
    GPU_SHARED gpu_tiny_rows *rows = (GPU_SHARED gpu_tiny_rows *)shared;
    const gpu_space *space = &args->space;
    const gpu_team team = join_team(space, form);
    const uint32_t index = team.first, leader = gpu_thread() - index;
    const float p = read_for_row(space, &args->p, team.row);
    const float u = read_for_row(space, &args->u, team.row);
    const uint32_t bits =
        index < team.end ? bits_of_token(args, row_of(space, &args->probs, team.row), index) : 0;
    const gpu_token token = {key_of_token(has_weight(bits) ? bits : 0, index),
                             has_weight(bits) ? weight_of(args, gpu_float_from_bits(bits)) : 0};
    gpu_mass all;
    rows->tokens[gpu_thread()] = token;
    gpu_barrier();
    const gpu_find find = rank_token(rows->tokens + leader, (uint32_t)team.end, index, &all);
    if (is_decisive(find.before, find.own, all, cut_goal(args, p)))
        rows->totals[leader] = find.before.weight + find.own.weight;
    gpu_barrier();
    if (is_outside(bits, BITS_OF_ONE) || (team.leads && !(all.weight && are_in_range(p, u))))
        report_fault(space, GPU_FAULT_WEIGHT);
    if (all.weight && is_decisive(find.before, find.own, all, draw_goal(u, rows->totals[leader])))
        GPU_AT(int64_t, row_of(space, &args->ids, team.row).address) = index;
}
GPU_ANY_ENTRY(draw_tiny, gpu_top_p_args, sizeof(gpu_tiny_rows) / 4, 40)
