/* Gives each choice of moe_permute its row: a stable counting sort in three launches, without
 * atomics, bound by their latency. A chunk has at least as many choices as there are experts, so
 * the table of each chunk's counts is about as large as the choices at most. */
#include "matrices.h"

#include "moe_args.h"

typedef struct moe_choice {
    int64_t token, place;
    int32_t exists;
    int32_t expert; /* -1 unless it is routed */
} moe_choice;

GPU_FUNCTION moe_choice take_choice(const gpu_order_args *args, int64_t pass)
{
    const gpu_space *space = &args->space;
    const int64_t index = (block_index(space) * args->rounds + pass) * GPU_BLOCK + gpu_thread();
    moe_choice choice;
    choice.exists = locate_element(space, index, &choice.token, &choice.place);
    const int64_t expert =
        choice.exists ? index_at(&args->experts, choice.token, choice.place) : -1;
    const int is_valid = expert >= -1 && expert < args->expert_count;
    if (!is_valid)
        report_fault(space, GPU_FAULT_INDEX);
    choice.expert = is_valid ? (int32_t)expert : -1;
    return choice;
}

GPU_FUNCTION GPU_GLOBAL int32_t *table_row(const gpu_order_args *args, int64_t chunk)
{
    return (GPU_GLOBAL int32_t *)args->table + chunk * args->expert_count;
}

/* A block counts its chunk's choices of each expert, and leaves in `rows` how many of them come
 * before each choice. */
GPU_FUNCTION void count_chunks(const gpu_order_args *args, GPU_SHARED float *shared, int form)
{
    GPU_SHARED int32_t *experts = (GPU_SHARED int32_t *)shared;
    GPU_GLOBAL int32_t *counts = table_row(args, block_index(&args->space));
    for (int64_t expert = gpu_thread(); expert < args->expert_count; expert += GPU_BLOCK)
        counts[expert] = 0;
    for (int64_t pass = 0; pass < args->rounds; pass++) {
        const moe_choice choice = take_choice(args, pass);
        experts[gpu_thread()] = choice.expert;
        gpu_barrier();
        const int32_t earlier = choice.expert < 0 ? 0 : counts[choice.expert];
        int32_t before = 0, equal = 0;
        GPU_UNROLL_SOME
        for (uint32_t i = 0; i < GPU_BLOCK; i++) {
            before = i == gpu_thread() ? equal : before;
            equal += experts[i] == choice.expert;
        }
        gpu_barrier();
        if (choice.expert >= 0 && before == 0)
            counts[choice.expert] = earlier + equal;
        if (choice.exists)
            GPU_AT(int32_t, matrix_at(&args->rows, choice.token, choice.place)) =
                choice.expert < 0 ? -1 : earlier + before;
    }
}
GPU_ANY_ENTRY(count_chunks, gpu_order_args, GPU_BLOCK, 40)

/* The sum of the earlier lanes' values in a team. *value becomes the sum of all. */
GPU_FUNCTION uint32_t sum_before_lane(uint32_t *value)
{
    uint32_t before = 0;
    GPU_UNROLL
    for (uint32_t step = 1; step < GPU_MOE_TEAM; step *= 2) {
        const uint32_t other = gpu_shuffle_xor(*value, step);
        before += (gpu_thread() & step) ? other : 0;
        *value += other;
    }
    return before;
}

GPU_FUNCTION void make_padding(const gpu_order_args *args, int64_t row)
{
    GPU_AT(int32_t, matrix_at(&args->group, row, 0)) = -1;
    if (args->scale.first.address)
        GPU_AT(float, matrix_at(&args->scale, row, 0)) = 0.0f;
}

/* A team turns an expert's counts into those of all earlier chunks, with the total after the last.
 * Each thread also makes one row padding, which it stays unless a choice takes it. */
GPU_FUNCTION void sum_chunks(const gpu_order_args *args, GPU_SHARED float *shared, int form)
{
    const int64_t index = block_index(&args->space) * GPU_BLOCK + gpu_thread();
    const int64_t expert = index / GPU_MOE_TEAM;
    const int64_t share = (args->chunks + GPU_MOE_TEAM - 1) / GPU_MOE_TEAM;
    const int64_t first = index % GPU_MOE_TEAM * share;
    const int64_t end = expert < args->expert_count ? smaller(first + share, args->chunks) : 0;
    uint32_t total = 0;
    if (index < args->row_count)
        make_padding(args, index);
    GPU_UNROLL_SOME
    for (int64_t chunk = first; chunk < end; chunk++)
        total += table_row(args, chunk)[expert];
    uint32_t before = sum_before_lane(&total);
    GPU_NO_UNROLL
    for (int64_t chunk = first; chunk < end; chunk++) {
        const int32_t count = table_row(args, chunk)[expert];
        table_row(args, chunk)[expert] = (int32_t)before;
        before += count;
    }
    if (expert >= args->expert_count || index % GPU_MOE_TEAM != 0)
        return;
    table_row(args, args->chunks)[expert] = (int32_t)total;
    if (args->counts.first.address)
        GPU_AT(int32_t, matrix_at(&args->counts, expert, 0)) = (int32_t)total;
}
GPU_ANY_ENTRY(sum_chunks, gpu_order_args, 1, 40)

GPU_FUNCTION int32_t padded_rows(const gpu_order_args *args, int64_t expert)
{
    return (table_row(args, args->chunks)[expert] + GPU_MOE_TILE - 1) & -GPU_MOE_TILE;
}

/* Adds each expert's first row to the block's row of the table. */
GPU_FUNCTION void add_first_rows(const gpu_order_args *args, GPU_SHARED int32_t *sums,
                                 GPU_GLOBAL int32_t *starts)
{
    const int64_t first = gpu_thread() * args->rounds;
    const int64_t end = smaller(first + args->rounds, args->expert_count);
    uint32_t rows = 0;
    GPU_NO_UNROLL
    for (int64_t expert = first; expert < end; expert++)
        rows += padded_rows(args, expert);
    uint32_t start = sum_before_lane(&rows);
    if (gpu_thread() % GPU_MOE_TEAM == 0)
        sums[gpu_thread() / GPU_MOE_TEAM] = (int32_t)rows;
    gpu_barrier();
    for (uint32_t team = 0; team < gpu_thread() / GPU_MOE_TEAM; team++)
        start += sums[team];
    GPU_NO_UNROLL
    for (int64_t expert = first; expert < end; expert++) {
        starts[expert] += (int32_t)start;
        start += padded_rows(args, expert);
    }
    gpu_barrier();
}

GPU_FUNCTION void place_chunks(const gpu_order_args *args, GPU_SHARED float *shared, int form)
{
    GPU_GLOBAL int32_t *starts = table_row(args, block_index(&args->space));
    add_first_rows(args, (GPU_SHARED int32_t *)shared, starts);
    GPU_NO_UNROLL
    for (int64_t pass = 0; pass < args->rounds; pass++) {
        const moe_choice choice = take_choice(args, pass);
        if (choice.expert < 0)
            continue;
        const uint64_t entry = matrix_at(&args->rows, choice.token, choice.place);
        const int32_t row = starts[choice.expert] + GPU_AT(int32_t, entry);
        const float weight =
            args->weights.first.address
                ? GPU_AT(float, matrix_at(&args->weights, choice.token, choice.place))
                : 1.0f;
        GPU_AT(int32_t, entry) = row;
        GPU_AT(int32_t, matrix_at(&args->group, row, 0)) = choice.expert;
        if (args->scale.first.address)
            GPU_AT(float, matrix_at(&args->scale, row, 0)) = weight;
    }
}
GPU_ANY_ENTRY(place_chunks, gpu_order_args, GPU_BLOCK / GPU_MOE_TEAM, 40)
