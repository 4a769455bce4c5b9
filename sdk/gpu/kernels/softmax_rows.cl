/* softmax, log_softmax and their gradients along rows, bound by memory. A row that fits one piece
 * is read once. A longer one is read twice, the second time from the cache. */
#include "weights.h"

GPU_FUNCTION float gradient_terms(int logarithm, int count, const float *dout, const float *out)
{
    float sum = 0.0f;
    GPU_UNROLL
    for (int i = 0; i < count; i++)
        sum += dout[i] * (logarithm ? 1.0f : out[i]);
    return sum;
}

/* Turns dout into dx. */
GPU_FUNCTION void differentiate(gpu_piece piece, int logarithm, float sum, float *dout,
                                const float *out)
{
    if (logarithm) {
        GPU_UNROLL
        for (int i = 0; i < piece_count(piece); i++)
            dout[i] -= weight_of(piece.form, out[i]) * sum;
    } else {
        GPU_UNROLL
        for (int i = 0; i < piece_count(piece); i++)
            dout[i] = out[i] * (dout[i] - sum);
    }
}

/* Turns x into its distance from `most`, or unless `logarithm` its weight. Returns the weights. */
GPU_FUNCTION float weigh(gpu_piece piece, int logarithm, float most, float *x)
{
    float sum = 0.0f;
    GPU_UNROLL
    for (int i = 0; i < piece_count(piece); i++) {
        const float weight = weight_of(piece.form, x[i] - most);
        x[i] = logarithm ? x[i] - most : weight;
        sum += weight;
    }
    return sum;
}

GPU_FUNCTION void normalise(gpu_piece piece, int logarithm, float sum, float *x)
{
    const float scale = logarithm ? 1.0f : gpu_quick_divide(1.0f, sum);
    const float shift = logarithm ? -gpu_log(sum) : 0.0f;
    GPU_UNROLL
    for (int i = 0; i < piece_count(piece); i++)
        x[i] = x[i] * scale + shift;
}

GPU_FUNCTION void softmax_short(const gpu_softmax_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const gpu_team team = join_team(space, form);
    const gpu_line source = line_of(form, space, &args->x, team.row);
    const gpu_piece piece = piece_of(form, 1, team.size, source, team.end);
    float x[PIECE_VALUES];
    float most = GPU_LOWEST;
    read_piece(piece, source, 1, x);
    GPU_UNROLL
    for (int i = 0; i < piece_count(piece); i++)
        most = gpu_max(most, x[i]);
    most = team_reduce(TEAM_MAX, team.size, shared, most);
    const float sum = weigh(piece, args->logarithm, most, x);
    normalise(piece, args->logarithm, team_reduce(TEAM_SUM, team.size, shared, sum), x);
    write_piece(piece, line_of(form, space, &args->out, team.row), x);
}
GPU_ENTRIES(softmax_short, gpu_softmax_args, GPU_TEAM_WORDS, 64)

GPU_FUNCTION void gradient_short(const gpu_softmax_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const gpu_team team = join_team(space, form);
    const gpu_line source = line_of(form, space, &args->x, team.row);
    const gpu_line result = line_of(form, space, &args->y, team.row);
    const gpu_piece piece = piece_of(form, 2, team.size, source, team.end);
    float dout[PIECE_VALUES], out[PIECE_VALUES];
    read_piece(piece, source, 0, dout);
    read_piece(piece, result, 0, out);
    const float sum = gradient_terms(args->logarithm, piece_count(piece), dout, out);
    differentiate(piece, args->logarithm, team_reduce(TEAM_SUM, team.size, shared, sum), dout, out);
    write_piece(piece, line_of(form, space, &args->out, team.row), dout);
}
GPU_ENTRIES(gradient_short, gpu_softmax_args, GPU_TEAM_WORDS, 80)

/* A block's share of a long row. */
typedef struct share {
    int64_t row, start, length;
} share;

GPU_FUNCTION share share_of(const gpu_softmax_args *args, int64_t index)
{
    share part;
    part.row = quotient_of(index, &args->shares.by_count);
    part.start = (index - part.row * args->shares.count) * args->shares.length;
    part.length = smaller(args->shares.length, args->space.columns - part.start);
    return part;
}

GPU_FUNCTION gpu_line share_line(int form, const gpu_softmax_args *args, const gpu_operand *operand,
                                 share part, int64_t at)
{
    return line_from(line_of(form, &args->space, operand, part.row), part.start + at);
}

/* A thread's part of the share's weights, or for a gradient of its sum. */
GPU_FUNCTION gpu_weights measure_share(const gpu_softmax_args *args, int form, int inputs,
                                       share part)
{
    if (inputs == 1)
        return weigh_line(form, GPU_BLOCK, share_line(form, args, &args->x, part, 0), part.length);
    gpu_weights own = no_weights();
    GPU_NO_UNROLL
    for (int64_t at = 0; at < part.length; at += piece_length(form, 2, GPU_BLOCK)) {
        const gpu_line source = share_line(form, args, &args->x, part, at);
        const gpu_line result = share_line(form, args, &args->y, part, at);
        const gpu_piece piece = piece_of(form, 2, GPU_BLOCK, source, part.length - at);
        float dout[PIECE_VALUES], out[PIECE_VALUES];
        read_piece(piece, source, 0, dout);
        read_piece(piece, result, 0, out);
        own.sum += gradient_terms(args->logarithm, piece_count(piece), dout, out);
    }
    return own;
}

GPU_FUNCTION void write_share(const gpu_softmax_args *args, int form, int inputs, share part,
                              gpu_weights row)
{
    GPU_NO_UNROLL
    for (int64_t at = 0; at < part.length; at += piece_length(form, inputs, GPU_BLOCK)) {
        const gpu_line source = share_line(form, args, &args->x, part, at);
        const gpu_line result = share_line(form, args, &args->y, part, at);
        const gpu_piece piece = piece_of(form, inputs, GPU_BLOCK, source, part.length - at);
        float x[PIECE_VALUES], out[PIECE_VALUES];
        read_piece(piece, source, 0, x);
        if (inputs == 1) {
            weigh(piece, args->logarithm, row.most, x);
            normalise(piece, args->logarithm, row.sum, x);
        } else {
            read_piece(piece, result, 0, out);
            differentiate(piece, args->logarithm, row.sum, x, out);
        }
        write_piece(piece, share_line(form, args, &args->out, part, at), x);
    }
}

GPU_FUNCTION gpu_weights block_weights(int form, int inputs, GPU_SHARED float *shared,
                                       gpu_weights own)
{
    if (inputs == 1)
        return team_weights(form, GPU_BLOCK, shared, own);
    own.sum = team_reduce(TEAM_SUM, GPU_BLOCK, shared, own.sum);
    return own;
}

/* `partial` is a word for each share and then a counter, all 0 at first. With the counter in front,
 * nvcc 13.0 never finishes compiling its atomic addition. */
GPU_FUNCTION uint64_t word_of(const gpu_softmax_args *args, int64_t index)
{
    return args->partial + 8 * index;
}

GPU_FUNCTION int64_t take_turn(const gpu_softmax_args *args, GPU_SHARED float *shared)
{
    GPU_SHARED int64_t *turn = (GPU_SHARED int64_t *)(shared + GPU_TEAM_WORDS);
    if (gpu_thread() == 0)
        *turn = gpu_atomic_add64(word_of(args, args->space.rows * args->shares.count), 1);
    gpu_barrier();
    return *turn;
}

/* One word is both the message and its flag: `most` is no NaN, so its complement is not 0. */
GPU_FUNCTION void publish(const gpu_softmax_args *args, int64_t index, gpu_weights weights)
{
    const uint64_t high = (uint32_t)~gpu_bits_from_float(weights.most);
    if (gpu_thread() == 0)
        gpu_atomic_add64(word_of(args, index), high << 32 | gpu_bits_from_float(weights.sum));
}

/* Each thread waits for one share of the row. */
GPU_FUNCTION gpu_weights collect(const gpu_softmax_args *args, int64_t row)
{
    gpu_weights weights = no_weights();
    uint64_t word = 0;
    if (gpu_thread() >= args->shares.count)
        return weights;
    while (word == 0)
        word = gpu_atomic_add64(word_of(args, row * args->shares.count + gpu_thread()), 0);
    weights.most = gpu_float_from_bits(~(uint32_t)(word >> 32));
    weights.sum = gpu_float_from_bits((uint32_t)word);
    return weights;
}

/* Blocks that each went through a whole long row twice would overflow the cache between them. So
 * rows are cut into shares, and blocks take turns: one measures the share of its turn, and then
 * writes the share of `lag` turns ago. As `lag` is at least a row, it waits only for earlier turns,
 * whose blocks have started and wait for nothing before they publish. */
GPU_FUNCTION void go_through_shares(const gpu_softmax_args *args, GPU_SHARED float *shared,
                                    int form, int inputs)
{
    const int is_shared = args->shares.count > 1;
    const int64_t turn = is_shared ? take_turn(args, shared) : block_index(&args->space);
    gpu_weights weights = no_weights();
    if (turn < args->space.rows * args->shares.count) {
        weights = measure_share(args, form, inputs, share_of(args, turn));
        weights = block_weights(form, inputs, shared, weights);
        if (is_shared)
            publish(args, turn, weights);
    }
    if (turn < args->lag)
        return;
    const share part = share_of(args, turn - args->lag);
    if (is_shared)
        weights = block_weights(form, inputs, shared, collect(args, part.row));
    write_share(args, form, inputs, part, weights);
}

GPU_FUNCTION void softmax_long(const gpu_softmax_args *args, GPU_SHARED float *shared, int form)
{
    go_through_shares(args, shared, form, 1);
}
GPU_ENTRIES(softmax_long, gpu_softmax_args, GPU_TEAM_WORDS + 2, 64)

GPU_FUNCTION void gradient_long(const gpu_softmax_args *args, GPU_SHARED float *shared, int form)
{
    go_through_shares(args, shared, form, 2);
}
GPU_ENTRIES(gradient_long, gpu_softmax_args, GPU_TEAM_WORDS + 2, 80)

/* A thread for each word of `partial`. */
GPU_FUNCTION void clear_turns(const gpu_softmax_args *args, GPU_SHARED float *shared, int form)
{
    const int64_t index = block_index(&args->space) * GPU_BLOCK + gpu_thread();
    if (index < args->space.columns)
        GPU_AT(uint64_t, args->partial + 8 * index) = 0;
}
GPU_ANY_ENTRY(clear_turns, gpu_softmax_args, 1, 32)
