/* paged_attention for many new tokens, with heads of at most 2 * GPU_TILE elements. A block takes
 * GPU_TILE queries of one head through the keys, a tile at a time, with a running softmax. Both
 * products are tile.h's, in f32, so shared memory's bandwidth bounds it. */
#include "functions.h"
#include "paging.h"
#include "team.h"
#include "tile.h"

#define HEAD_TILES 2

/* Shared memory: the left operand, which is two steps deep to hold a tile of weights; the right. */
#define RIGHT_OPERAND (2 * TILE_WORDS)

typedef struct query_tile {
    paged_sequence sequence;
    int64_t first; /* row of q */
    int32_t head, kv_head;
    uint32_t keys; /* that its last query sees */
} query_tile;

GPU_FUNCTION void compute_logits(const gpu_paged_args *args, GPU_SHARED float *shared, int form,
                                 query_tile tile, uint32_t first_key, tile_sums *logits)
{
    const int line = gpu_thread() % GPU_TILE;
    const int depth = gpu_thread() / GPU_TILE * GPU_HEAD_PART;
    const paged_key key = look_up_key(args, tile.sequence.index, first_key + line, tile.keys);
    const gpu_row q_row = head_row(args, &args->q, tile.first + line, tile.head);
    const gpu_row k_row = cached_row(args, &args->k_cache, key, tile.kv_head);
    if (is_outside(args, key) && depth == 0)
        report_fault(&args->space, GPU_FAULT_INDEX);
    tile_clear(logits);
    GPU_NO_UNROLL
    for (int32_t column = 0; column < args->space.columns; column += TILE_DEPTH) {
        float q[GPU_HEAD_PART], k[GPU_HEAD_PART];
        load_part(tile.first + line < tile.sequence.end, form, q_row, column + depth, q);
        load_part(has_key(args, key), form, k_row, column + depth, k);
        GPU_UNROLL
        for (int i = 0; i < GPU_HEAD_PART; i++) {
            shared[(depth + i) * TILE_PITCH + line] = q[i];
            shared[RIGHT_OPERAND + (depth + i) * TILE_PITCH + line] = k[i];
        }
        tile_multiply(shared, shared + RIGHT_OPERAND, logits);
    }
}

/* For a thread's rows: the greatest logit, its own part of the weight, and the weighted values. */
typedef struct running_tile {
    float most[TILE_PART], weight[TILE_PART];
    tile_sums sums[HEAD_TILES];
} running_tile;

/* Leaves one row's weights in shared memory, as the left operand of the product with the values. */
GPU_FUNCTION void weigh_row(const gpu_paged_args *args, GPU_SHARED float *shared, int form, int row,
                            int64_t seen, const float *logits, running_tile *state)
{
    float most = state->most[row];
    GPU_UNROLL
    for (int i = 0; i < TILE_PART; i++)
        most = i < seen ? gpu_max(most, logits[i] * args->scale) : most;
    most = team_reduce(TEAM_MAX, TILE_TEAM, shared, most);
    const float fade = exponential(form, state->most[row] - most);
    state->most[row] = most;
    state->weight[row] *= fade;
    GPU_UNROLL
    for (int i = 0; i < TILE_PART; i++) {
        const float weight = i < seen ? exponential(form, logits[i] * args->scale - most) : 0.0f;
        shared[(tile_column() + i) * TILE_PITCH + tile_row() + row] = weight;
        state->weight[row] += weight;
        GPU_UNROLL
        for (int part = 0; part < HEAD_TILES; part++)
            state->sums[part].at[row][i] *= fade;
    }
}

GPU_FUNCTION void add_values(const gpu_paged_args *args, GPU_SHARED float *shared, int form,
                             query_tile tile, uint32_t first_key, running_tile *state)
{
    const int line = gpu_thread() / (GPU_TILE / GPU_HEAD_PART);
    const int column = gpu_thread() % (GPU_TILE / GPU_HEAD_PART) * GPU_HEAD_PART;
    GPU_NO_UNROLL
    for (int step = 0; step < GPU_TILE; step += TILE_DEPTH) {
        const paged_key key =
            look_up_key(args, tile.sequence.index, first_key + step + line, tile.keys);
        const gpu_row row = cached_row(args, &args->v_cache, key, tile.kv_head);
        float v[HEAD_TILES][GPU_HEAD_PART];
        GPU_UNROLL
        for (int part = 0; part < HEAD_TILES; part++)
            load_part(has_key(args, key), form, row, part * GPU_TILE + column, v[part]);
        GPU_UNROLL
        for (int part = 0; part < HEAD_TILES; part++) {
            if (part * GPU_TILE >= args->space.columns)
                continue;
            GPU_UNROLL
            for (int i = 0; i < GPU_HEAD_PART; i++)
                shared[RIGHT_OPERAND + line * TILE_PITCH + column + i] = v[part][i];
            tile_multiply(shared + step * TILE_PITCH, shared + RIGHT_OPERAND, &state->sums[part]);
        }
    }
}

GPU_FUNCTION void write_queries(const gpu_paged_args *args, GPU_SHARED float *shared, int form,
                                query_tile tile, const running_tile *state)
{
    GPU_UNROLL
    for (int row = 0; row < TILE_PART; row++) {
        const int64_t token = tile.first + tile_row() + row;
        const float weight = team_reduce(TEAM_SUM, TILE_TEAM, shared, state->weight[row]);
        const float share = weight == 0.0f ? 0.0f : 1.0f / weight;
        const gpu_row out = head_row(args, &args->out, token, tile.head);
        GPU_UNROLL
        for (int i = 0; i < HEAD_TILES * TILE_PART; i++) {
            const int column = i / TILE_PART * GPU_TILE + tile_column() + i % TILE_PART;
            if (token < tile.sequence.end && column < args->space.columns)
                write_float(form, address_of(form, out, column),
                            state->sums[i / TILE_PART].at[row][i % TILE_PART] * share);
        }
    }
}

/* Later tiles see more keys, so they go first. */
GPU_FUNCTION query_tile find_tile(const gpu_paged_args *args)
{
    const int64_t place =
        args->tokens / GPU_TILE + args->sequences - block_index(&args->space) / args->heads;
    query_tile tile;
    tile.sequence = find_sequence(args, place, IN_TILES);
    const int64_t earlier_tiles = place - start_of(args, tile.sequence.index, IN_TILES);
    tile.first = tile.sequence.begin + (earlier_tiles < 0 ? 0 : earlier_tiles) * GPU_TILE;
    tile.head = (int32_t)(block_index(&args->space) % args->heads);
    tile.kv_head = tile.head / args->heads_per_kv_head;
    const int64_t last = smaller(tile.first + GPU_TILE, tile.sequence.end) - 1;
    tile.keys = last < tile.first ? 0 : visible_keys(args, tile.sequence, last);
    return tile;
}

GPU_FUNCTION void attend_tile(const gpu_paged_args *args, GPU_SHARED float *shared, int form)
{
    const query_tile tile = find_tile(args);
    running_tile state;
    if (!is_tiled(args, tile.sequence))
        return;
    GPU_UNROLL
    for (int row = 0; row < TILE_PART; row++) {
        state.most[row] = GPU_LOWEST;
        state.weight[row] = 0.0f;
    }
    GPU_UNROLL
    for (int part = 0; part < HEAD_TILES; part++)
        tile_clear(&state.sums[part]);

    GPU_NO_UNROLL
    for (uint32_t first_key = 0; first_key < tile.keys; first_key += GPU_TILE) {
        tile_sums logits;
        compute_logits(args, shared, form, tile, first_key, &logits);
        GPU_UNROLL
        for (int row = 0; row < TILE_PART; row++) {
            const int64_t visible =
                visible_keys(args, tile.sequence, tile.first + tile_row() + row);
            weigh_row(args, shared, form, row, visible - first_key - tile_column(), logits.at[row],
                      &state);
        }
        add_values(args, shared, form, tile, first_key, &state);
    }
    write_queries(args, shared, form, tile, &state);
}
GPU_FLOAT_ENTRIES(attend_tile, gpu_paged_args, 3 * TILE_WORDS, 128)
