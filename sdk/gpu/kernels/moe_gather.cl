/* From routed rows to tokens, bound by reading. For moe_unpermute and moe_permute_bwd a thread sums
 * its packs of a token's rows in the order of the choices, with several rows in flight. For the
 * dweights of moe_unpermute_bwd a team walks a row, and the teams of a token are neighbours, so
 * that they find its dout in the cache. */
#include "moe_rows.h"
#include "team.h"

typedef float moe_sums[GPU_GATHER_PACKS][GPU_MAX_WIDTH];

GPU_FUNCTION void add_pack(int form, gpu_words pack, float weight, float *sums)
{
    float values[GPU_MAX_WIDTH];
    unpack(form, pack, values);
    GPU_UNROLL
    for (int i = 0; i < width_of(form); i++)
        sums[i] += weight * values[i];
}

/* Adds the rows of the choices from `first` on, and returns whether one is out of range. */
GPU_FUNCTION int add_rows(const gpu_moe_args *args, int form, moe_segment segment, int64_t first,
                          moe_sums sums)
{
    const moe_choices choices = read_choices(args, segment.token, first);
    gpu_words packs[GPU_MOE_CHOICES][GPU_GATHER_PACKS];
    int is_faulty = 0;
    GPU_UNROLL
    for (int i = 0; i < GPU_MOE_CHOICES; i++) {
        const int64_t row = choices.rows[i];
        is_faulty |= is_out_of_range(args, row);
        GPU_UNROLL
        for (int item = 0; item < items_of_thread(form, GPU_GATHER_PACKS); item++)
            packs[i][item] =
                fetch_at(is_routed(args, row) && segment_has(segment, item), form, &args->routed,
                         segment_item(&args->routed, segment, row, item));
    }
    GPU_UNROLL
    for (int i = 0; i < GPU_MOE_CHOICES; i++) {
        const float weight = is_routed(args, choices.rows[i]) ? choices.weights[i] : 0.0f;
        GPU_UNROLL
        for (int item = 0; item < items_of_thread(form, GPU_GATHER_PACKS); item++)
            add_pack(form, packs[i][item], weight, sums[item]);
    }
    return is_faulty;
}

/* moe_permute_bwd's dweights, by the team of a token's first segment. */
GPU_FUNCTION void gather_scales(const gpu_moe_args *args, moe_segment segment)
{
    GPU_NO_UNROLL
    for (int64_t place = segment.first; place < args->k; place += segment.step) {
        const int64_t row = index_at(&args->rows, segment.token, place);
        GPU_AT(float, matrix_at(&args->dweights, segment.token, place)) =
            args->dscale.first.address && is_routed(args, row)
                ? GPU_AT(float, matrix_at(&args->dscale, row, 0))
                : 0.0f;
    }
}

GPU_FUNCTION void sum_rows(const gpu_moe_args *args, GPU_SHARED float *shared, int form)
{
    moe_segment segment;
    moe_sums sums = {{0.0f}};
    int is_faulty = 0;
    if (!take_segment(args, items_of_thread(form, GPU_GATHER_PACKS), &segment))
        return;
    GPU_NO_UNROLL
    for (int64_t first = 0; first < args->k; first += GPU_MOE_CHOICES)
        is_faulty |= add_rows(args, form, segment, first, sums);
    GPU_UNROLL
    for (int item = 0; item < items_of_thread(form, GPU_GATHER_PACKS); item++)
        if (segment_has(segment, item))
            store_at(form, &args->tokens, segment_item(&args->tokens, segment, segment.token, item),
                     sums[item]);
    if (is_faulty)
        report_fault(&args->space, GPU_FAULT_INDEX);
    if (args->dweights.first.address && segment.first < segment.step)
        gather_scales(args, segment);
}
GPU_ENTRIES(sum_rows, gpu_moe_args, 1, 80)

/* A thread's part of a dot product: GPU_GROUP items, from `first` on and `step` apart. */
GPU_FUNCTION float dot_of_items(const gpu_moe_args *args, int form, int64_t token, int64_t row,
                                int64_t first, int32_t step)
{
    gpu_words left[GPU_GROUP], right[GPU_GROUP];
    float sum = 0.0f;
    GPU_UNROLL
    for (int i = 0; i < GPU_GROUP; i++) {
        const int64_t item = first + i * step;
        right[i] =
            fetch_at(item < args->items, form, &args->routed, matrix_at(&args->routed, row, item));
        left[i] = fetch_at(item < args->items, form, &args->tokens,
                           matrix_at(&args->tokens, token, item));
    }
    GPU_UNROLL
    for (int i = 0; i < GPU_GROUP; i++) {
        float a[GPU_MAX_WIDTH], b[GPU_MAX_WIDTH];
        unpack(form, left[i], a);
        unpack(form, right[i], b);
        GPU_UNROLL
        for (int j = 0; j < width_of(form); j++)
            sum += a[j] * b[j];
    }
    return sum;
}

GPU_FUNCTION void dot_rows(const gpu_moe_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const int32_t size = 1 << space->team_shift, lane = gpu_thread() & (size - 1);
    const int64_t team = (block_index(space) * GPU_BLOCK + gpu_thread()) >> space->team_shift;
    int64_t token, place;
    const int exists = locate_element(space, team, &token, &place);
    const int64_t row = exists ? index_at(&args->rows, token, place) : -1;
    const int64_t end = is_routed(args, row) ? args->items : 0;
    float sum = 0.0f;
    GPU_NO_UNROLL
    for (int64_t first = lane; first < end; first += GPU_GROUP * size)
        sum += dot_of_items(args, form, token, row, first, size);
    sum = team_reduce(TEAM_SUM, size, shared, sum);
    if (exists && lane == 0)
        GPU_AT(float, matrix_at(&args->dweights, token, place)) = sum;
}
GPU_ENTRIES(dot_rows, gpu_moe_args, GPU_TEAM_WORDS, 64)
