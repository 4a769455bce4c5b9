/* weight_only_linear without matrix units: each code is scaled and multiplied in f32. */
#include "functions.h"
#include "team.h"
#include "tile_memory.h"

#include "weight_args.h"

GPU_FUNCTION float scale_at(const gpu_weight_linear_args *args, int64_t row, int64_t k)
{
    return GPU_AT(float, matrix_at(&args->scale, row, (int64_t)quotient_of(k, &args->by_group)));
}

/* The code that starts at bit `place` of `word`. It becomes part of a float in which its last bit
 * is worth 1, since chips convert integers slowly. */
GPU_FUNCTION float code_in(int bits, uint32_t word, int place)
{
    const uint32_t low = place < 16 ? word : word >> 16, shift = place % 16;
    const uint32_t zero = (150 - shift) << 23 | 1u << (shift + bits - 1);
    return gpu_float_from_bits((low & ((1u << bits) - 1) << shift) ^ zero) -
           gpu_float_from_bits(zero);
}

GPU_FUNCTION float weight_at(const gpu_weight_linear_args *args, int64_t row, int64_t k)
{
    const uint32_t byte = GPU_AT(uint8_t, matrix_at(&args->q, row, args->bits == 4 ? k >> 1 : k));
    const float code = args->bits == 4 ? code_in(4, byte >> (k & 1) * 4, 0) : code_in(8, byte, 0);
    return code * scale_at(args, row, k);
}

GPU_FUNCTION void write_result(const gpu_weight_linear_args *args, int64_t m, int64_t n, float sum)
{
    if (m >= args->space.rows || n >= args->n)
        return;
    if (args->bias.first.address)
        sum += float_at(&args->bias, n, 0);
    write_float(args->out.dtype, row_of(&args->space, &args->out, m).address + n * args->out_step,
                activated(GPU_ANY, args->activation, sum));
}

/* What a team of the thin kernel multiplies. Rows of q beyond the last repeat it. */
typedef struct thin_part {
    int64_t n[GPU_THIN_WEIGHTS];
    uint64_t x[GPU_THIN_ROWS];
    int rows;
    float sums[GPU_THIN_ROWS][GPU_THIN_WEIGHTS];
} thin_part;

GPU_FUNCTION void add_elements(const gpu_weight_linear_args *args, int64_t k, thin_part *part)
{
    GPU_UNROLL
    for (int j = 0; j < GPU_THIN_WEIGHTS; j++) {
        const float weight = weight_at(args, part->n[j], k);
        GPU_UNROLL
        for (int m = 0; m < GPU_THIN_ROWS; m++)
            if (m < part->rows)
                part->sums[m][j] +=
                    weight * read_float(args->x.dtype, part->x[m] + k * args->x_step);
    }
}

/* One pack of x, in each of its rows, at `offset` bytes. */
GPU_FUNCTION void add_weights(int form, int64_t offset, float weights[][GPU_MAX_WIDTH],
                              thin_part *part)
{
    GPU_UNROLL
    for (int m = 0; m < GPU_THIN_ROWS; m++) {
        float x[GPU_MAX_WIDTH];
        if (m > 0 && m >= part->rows)
            break;
        unpack(form, gpu_read(part->x[m] + offset), x);
        GPU_UNROLL
        for (int i = 0; i < GPU_THIN_WEIGHTS * width_of(form); i++)
            part->sums[m][i % GPU_THIN_WEIGHTS] +=
                x[i / GPU_THIN_WEIGHTS] * weights[i % GPU_THIN_WEIGHTS][i / GPU_THIN_WEIGHTS];
    }
}

/* One pack of each row of q, which lies within a group. */
GPU_FUNCTION void add_packs(const gpu_weight_linear_args *args, int form, int bits, int64_t k,
                            thin_part *part)
{
    uint32_t words[GPU_THIN_WEIGHTS][4];
    float scales[GPU_THIN_WEIGHTS];
    GPU_UNROLL
    for (int j = 0; j < GPU_THIN_WEIGHTS; j++) {
        const gpu_words pack = gpu_read_once(matrix_at(&args->q, part->n[j], 0) + (k * bits >> 3));
        words[j][0] = pack.x, words[j][1] = pack.y, words[j][2] = pack.z, words[j][3] = pack.w;
        scales[j] = scale_at(args, part->n[j], k);
    }
    GPU_UNROLL
    for (int first = 0; first < 8 * GPU_PACK_BYTES / bits; first += width_of(form)) {
        float weights[GPU_THIN_WEIGHTS][GPU_MAX_WIDTH];
        GPU_UNROLL
        for (int i = 0; i < GPU_THIN_WEIGHTS * width_of(form); i++) {
            const int j = i % GPU_THIN_WEIGHTS, place = (first + i / GPU_THIN_WEIGHTS) * bits;
            weights[j][i / GPU_THIN_WEIGHTS] =
                code_in(bits, words[j][place / 32], place % 32) * scales[j];
        }
        add_weights(form, (k + first) * (GPU_PACK_BYTES / width_of(form)), weights, part);
    }
}

/* An index that is no constant would move the sums out of registers. */
GPU_FUNCTION float sum_number(const thin_part *part, int number)
{
    float sum = 0.0f;
    GPU_UNROLL
    for (int i = 0; i < GPU_THIN_ROWS * GPU_THIN_WEIGHTS; i++)
        sum = i == number ? part->sums[i / GPU_THIN_WEIGHTS][i % GPU_THIN_WEIGHTS] : sum;
    return sum;
}

/* For few rows of x, where reading q is most of the cost. A team takes GPU_THIN_WEIGHTS rows of q
 * and GPU_THIN_ROWS of x, which come from the cache. Blocks that share rows of q are neighbours. */
GPU_FUNCTION void thin(const gpu_weight_linear_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const int64_t bands = (space->rows + GPU_THIN_ROWS - 1) / GPU_THIN_ROWS;
    const int64_t block = bands > 1 ? block_index(space) / bands : block_index(space);
    const int64_t top = (block_index(space) - block * bands) * GPU_THIN_ROWS;
    const int64_t left =
        ((block * GPU_BLOCK + gpu_thread()) >> space->team_shift) * GPU_THIN_WEIGHTS;
    const uint32_t team = 1u << space->team_shift, member = gpu_thread() & (team - 1);
    thin_part part = {{0}, {0}, (int)smaller(space->rows - top, GPU_THIN_ROWS), {{0.0f}}};
    GPU_UNROLL
    for (int j = 0; j < GPU_THIN_WEIGHTS; j++)
        part.n[j] = smaller(left + j, args->n - 1);
    GPU_UNROLL
    for (int m = 0; m < GPU_THIN_ROWS; m++)
        if (m < part.rows)
            part.x[m] = row_of(space, &args->x, top + m).address;

    const uint32_t length = form == GPU_ANY ? 1 : args->bits == 4 ? 32 : 16;
    GPU_NO_UNROLL
    for (int64_t k = member * length; k < args->k; k += team * length) {
        if (form == GPU_ANY)
            add_elements(args, k, &part);
        else if (args->bits == 4)
            add_packs(args, form, 4, k, &part);
        else
            add_packs(args, form, 8, k, &part);
    }
    GPU_NO_UNROLL
    for (int i = 0; i < part.rows * GPU_THIN_WEIGHTS; i++) {
        const float sum = team_reduce(TEAM_SUM, team, shared, sum_number(&part, i));
        if (member == 0)
            write_result(args, top + i / GPU_THIN_WEIGHTS, left + i % GPU_THIN_WEIGHTS, sum);
    }
}
GPU_ENTRIES(thin, gpu_weight_linear_args, GPU_TEAM_WORDS, 80)

#define FILLERS (GPU_BLOCK / GPU_TILE) /* threads that fill one row of each side */

/* Any shape and strides, in the tiles of tile.h. Shared memory's bandwidth bounds it. */
GPU_FUNCTION void tiled(const gpu_weight_linear_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const int64_t down = (space->rows + GPU_TILE - 1) / GPU_TILE;
    const int64_t top = block_index(space) % down * GPU_TILE;
    const int64_t left = block_index(space) / down * GPU_TILE;
    const uint32_t line = gpu_thread() / FILLERS;
    const uint64_t x = row_of(space, &args->x, smaller(top + line, space->rows - 1)).address;
    const int64_t n = smaller(left + line, args->n - 1);
    tile_sums sums;
    tile_clear(&sums);
    for (int64_t first = 0; first < args->k; first += TILE_DEPTH) {
        GPU_UNROLL
        for (int i = 0; i < TILE_DEPTH; i += FILLERS) {
            const uint32_t depth = i + gpu_thread() % FILLERS;
            const int64_t k = smaller(first + depth, args->k - 1);
            const float value = read_float(args->x.dtype, x + k * args->x_step);
            const float weight = weight_at(args, n, k);
            shared[depth * TILE_PITCH + line] = k == first + depth ? value : 0.0f;
            shared[TILE_WORDS + depth * TILE_PITCH + line] = k == first + depth ? weight : 0.0f;
        }
        tile_multiply(shared, shared + TILE_WORDS, &sums);
    }
    share_sums(&sums, shared);
    GPU_NO_UNROLL
    for (uint32_t i = gpu_thread(); i < GPU_TILE * GPU_TILE; i += GPU_BLOCK)
        write_result(args, top + i / GPU_TILE, left + i % GPU_TILE,
                     shared[i / GPU_TILE * TILE_PITCH + i % GPU_TILE]);
}
GPU_ANY_ENTRY(tiled, gpu_weight_linear_args, 2 * TILE_WORDS, 80)
