/* multinomial. Each row gets a tree whose nodes have GPU_TREE_FAN children, a thread to a node and
 * a launch to a level: first of maxima, to find the scale, then of the sums of the integer weights.
 * A draw is one thread's walk down it. Weights are handled as bits, which order as their values do,
 * and `form` is their size. */
#include "items.h"
#include "philox.h"

typedef struct gpu_urn {
    const gpu_multinomial_args *args;
    uint64_t x, record;
    int bytes, fraction_bits;
} gpu_urn;

GPU_FUNCTION gpu_urn urn_of(const gpu_multinomial_args *args, int bytes, int64_t row)
{
    const gpu_urn urn = {args, row_of(&args->space, &args->x, row).address,
                         args->trees + row * args->record_slots * 8, bytes,
                         fraction_bits_of(args->x.dtype)};
    return urn;
}

#define LARGEST(urn) GPU_AT(uint64_t, (urn).record)
#define DRAWN(urn, node) GPU_AT(uint64_t, (urn).record + 8 + 8 * (int64_t)(node))
#define NODE(urn, level, node)                                                                     \
    GPU_AT(uint64_t, (urn).record + 8 * (int64_t)((urn).args->level_starts[level] + (node)))

/* The weights below a node of level 0. Those that were drawn, and -0, give 0. */
GPU_FUNCTION void read_weights(gpu_urn urn, int32_t node, uint32_t drawn, uint64_t *weights)
{
    const int32_t first = node * GPU_TREE_FAN;
    const uint64_t start = urn.x + first * urn.args->x_stride;
    GPU_UNROLL
    for (int i = 0; i < GPU_TREE_FAN; i++) {
        weights[i] = 0;
        if (first + i < urn.args->count && !(drawn >> i & 1))
            weights[i] = read_bits(urn.bytes, start + i * urn.args->x_stride);
    }
    GPU_UNROLL
    for (int i = 0; i < GPU_TREE_FAN; i++)
        weights[i] = weights[i] == bit(8 * urn.bytes - 1) ? 0 : weights[i];
}

/* A weight is its significand times 2^*exponent, up to a constant. */
GPU_FUNCTION uint64_t significand_of(gpu_urn urn, uint64_t weight, int32_t *exponent)
{
    const int32_t field = (int32_t)(weight >> urn.fraction_bits);
    *exponent = field > 1 ? field - 1 : 0;
    return weight - ((uint64_t)*exponent << urn.fraction_bits);
}

GPU_FUNCTION void make_whole(gpu_urn urn, uint64_t *weights)
{
    int32_t top, exponent;
    const int32_t spare = gpu_leading_zeros(significand_of(urn, LARGEST(urn), &top) | 1);
    GPU_UNROLL
    for (int i = 0; i < GPU_TREE_FAN; i++) {
        const uint64_t raised = significand_of(urn, weights[i], &exponent) << spare;
        const int32_t shift = top - exponent + 64 - urn.args->weight_bits;
        const uint64_t whole = shift < 64 ? raised >> shift : 0;
        weights[i] = whole ? whole : weights[i] != 0;
    }
}

GPU_FUNCTION void read_children(gpu_urn urn, int adds, int level, int32_t node, uint32_t drawn,
                                uint64_t *children)
{
    if (level == 0) {
        read_weights(urn, node, drawn, children);
        if (adds)
            make_whole(urn, children);
        return;
    }
    GPU_UNROLL
    for (int i = 0; i < GPU_TREE_FAN; i++) {
        children[i] = 0;
        if (node * GPU_TREE_FAN + i < urn.args->level_counts[level - 1])
            children[i] = NODE(urn, level - 1, node * GPU_TREE_FAN + i);
    }
}

GPU_FUNCTION void build_node(gpu_urn urn, int adds, int level, int32_t node, uint32_t drawn)
{
    uint64_t children[GPU_TREE_FAN], sum = 0, largest = 0;
    read_children(urn, adds, level, node, drawn, children);
    GPU_UNROLL
    for (int i = 0; i < GPU_TREE_FAN; i++) {
        sum += children[i];
        largest = children[i] > largest ? children[i] : largest;
    }
    if (!adds && level == urn.args->levels - 1)
        LARGEST(urn) = largest;
    else
        NODE(urn, level, node) = adds ? sum : largest;
}

/* Columns are the level's nodes. */
GPU_FUNCTION void build(const gpu_multinomial_args *args, GPU_SHARED float *shared, int form)
{
    int64_t row, node;
    if (!take_columns(&args->space, 1, &row, &node))
        return;
    const gpu_urn urn = urn_of(args, form, row);
    if (args->level == 0 && !args->adds)
        DRAWN(urn, node) = 0;
    build_node(urn, args->adds, args->level, (int32_t)node, 0);
}

/* The row's sum, or 0 after reporting a fault. As bits, negative weights lie above infinity. */
GPU_FUNCTION uint64_t total_of(gpu_urn urn)
{
    const uint64_t largest = LARGEST(urn), total = NODE(urn, urn.args->levels - 1, 0);
    if (largest != 0 && largest >> urn.fraction_bits < (uint64_t)top_exponent_of(urn.args->x.dtype))
        return total;
    report_fault(&urn.args->space, GPU_FAULT_WEIGHT);
    return 0;
}

/* Writes the index, and gives its integer weight. `total` is not 0. */
GPU_FUNCTION uint64_t draw_one(gpu_urn urn, int64_t row, int64_t sample, uint64_t total,
                               int32_t *out_index)
{
    const gpu_multinomial_args *args = urn.args;
    uint64_t target = gpu_multiply_high64(
        philox_long_word(args->seed, args->offset, row * args->samples + sample), total);
    uint64_t children[GPU_TREE_FAN], whole = 0;
    int32_t node = 0;
    for (int level = args->levels - 1; level >= 0; level--) {
        read_children(urn, 1, level, node, level == 0 ? (uint32_t)DRAWN(urn, node) : 0, children);
        uint64_t sum = 0, passed = 0;
        int32_t child = 0;
        GPU_UNROLL
        for (int i = 0; i < GPU_TREE_FAN; i++) {
            if (sum <= target) {
                passed = sum;
                whole = children[i];
                child = i;
            }
            sum += children[i];
        }
        target -= passed;
        node = node * GPU_TREE_FAN + child;
    }
    GPU_AT(int64_t, row_of(&args->space, &args->out, row).address + sample * args->out_stride) =
        node;
    *out_index = node;
    return whole;
}

/* Draws that do not depend on each other. Columns are samples. */
GPU_FUNCTION void draw(const gpu_multinomial_args *args, GPU_SHARED float *shared, int form)
{
    int64_t row, sample;
    int32_t index;
    if (!take_columns(&args->space, 1, &row, &sample))
        return;
    const gpu_urn urn = urn_of(args, form, row);
    const uint64_t total = total_of(urn);
    if (total != 0)
        draw_one(urn, row, sample, total, &index);
}

/* Draws without replacement from `sample` on, until the weights must be scaled anew. Returns the
 * next sample; after a fault there is none. */
GPU_FUNCTION int32_t draw_some(gpu_urn urn, int64_t row, int32_t sample)
{
    const gpu_multinomial_args *args = urn.args;
    uint64_t total = total_of(urn);
    if (total == 0)
        return (int32_t)args->samples;
    for (; sample < args->samples && total >> (args->weight_bits - args->slack_bits); sample++) {
        int32_t node;
        const uint64_t whole = draw_one(urn, row, sample, total, &node);
        total -= whole;
        DRAWN(urn, node / GPU_TREE_FAN) |= 1u << node % GPU_TREE_FAN;
        for (int level = 0; level < args->levels; level++) {
            node /= GPU_TREE_FAN;
            NODE(urn, level, node) -= whole;
        }
    }
    return sample;
}

/* One level of the tree's maxima, or after those of its sums. */
GPU_FUNCTION void rebuild(gpu_urn urn, int pass, int32_t first, int32_t step)
{
    const int adds = pass >= urn.args->levels, level = pass - adds * urn.args->levels;
    for (int32_t node = first; node < urn.args->level_counts[level]; node += step)
        build_node(urn, adds, level, node, level == 0 ? (uint32_t)DRAWN(urn, node) : 0);
}

GPU_FUNCTION void draw_alone(gpu_urn urn, int64_t row)
{
    for (int32_t sample = 0; (sample = draw_some(urn, row, sample)) < urn.args->samples;)
        for (int pass = 0; pass < 2 * urn.args->levels; pass++)
            rebuild(urn, pass, 0, 1);
}

/* One thread of the block draws, and all rebuild the tree. */
GPU_FUNCTION void draw_together(gpu_urn urn, int64_t row, GPU_SHARED int32_t *next)
{
    for (int32_t sample = 0;;) {
        if (gpu_thread() == 0)
            *next = draw_some(urn, row, sample);
        gpu_barrier();
        sample = *next;
        if (sample == urn.args->samples)
            return;
        for (int pass = 0; pass < 2 * urn.args->levels; pass++) {
            rebuild(urn, pass, gpu_thread(), GPU_BLOCK);
            gpu_barrier();
        }
    }
}

/* A row has a whole block, or one thread. */
GPU_FUNCTION void draw_in_turn(const gpu_multinomial_args *args, GPU_SHARED float *shared, int form)
{
    const int64_t block = block_index(&args->space), row = block * GPU_BLOCK + gpu_thread();
    if (args->space.team_shift > 0)
        draw_together(urn_of(args, form, block), block, (GPU_SHARED int32_t *)shared);
    else if (row < args->space.rows)
        draw_alone(urn_of(args, form, row), row);
}

#define SIZE_ENTRIES(body, registers)                                                              \
    GPU_ENTRY(body##_2_any, body, gpu_multinomial_args, 1, registers, 2)                           \
    GPU_ENTRY(body##_4_any, body, gpu_multinomial_args, 1, registers, 4)                           \
    GPU_ENTRY(body##_8_any, body, gpu_multinomial_args, 1, registers, 8)

SIZE_ENTRIES(build, 64)
SIZE_ENTRIES(draw, 80)
SIZE_ENTRIES(draw_in_turn, 128)
