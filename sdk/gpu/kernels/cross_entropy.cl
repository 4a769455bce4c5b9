/* cross_entropy and its gradient. Each reads x once, and memory bounds it. */
#include "weights.h"

/* The row's class, or -1 if it is ignored or out of range. */
GPU_FUNCTION int64_t class_of(const gpu_loss_args *args, int64_t row)
{
    const int64_t target = index_for_row(&args->space, &args->target, row);
    if (target == args->ignore_index)
        return -1;
    if (target >= 0 && target < args->space.columns)
        return target;
    report_fault(&args->space, GPU_FAULT_INDEX);
    return -1;
}

GPU_FUNCTION float class_weight(const gpu_loss_args *args, int64_t column)
{
    return args->weight.address ? read_float(args->weight_dtype, table_at(&args->weight, column, 0))
                                : 1.0f;
}

/* A thread's part of Σ weight·(lse - x), over a row that is still in the cache. */
GPU_FUNCTION float smoothing_terms(const gpu_loss_args *args, gpu_team team, gpu_line x, float most,
                                   float log_sum)
{
    float sum = 0.0f;
    GPU_UNROLL_SOME
    for (int64_t column = gpu_thread() & (team.size - 1); column < team.end; column += team.size)
        sum += class_weight(args, column) *
               (most - read_float(x.dtype, line_from(x, column).address) + log_sum);
    return sum;
}

/* Sums over the block, into pair `index` of `totals`. */
GPU_FUNCTION void write_totals(const gpu_loss_args *args, GPU_SHARED float *shared, int64_t index,
                               float first, float second)
{
    first = team_reduce(TEAM_SUM, GPU_BLOCK, shared, first);
    second = team_reduce(TEAM_SUM, GPU_BLOCK, shared, second);
    if (gpu_thread() == 0) {
        GPU_AT(float, args->totals + 8 * index) = first;
        GPU_AT(float, args->totals + 8 * index + 4) = second;
    }
}

/* A team for each row. The target's logit is asked for first, so that it arrives with the rest. */
GPU_FUNCTION void row_losses(const gpu_loss_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const gpu_team team = join_team(space, form);
    const gpu_line x = line_of(form, space, &args->x, team.row);
    const int64_t target = team.leads ? class_of(args, team.row) : -1;
    const float logit = target < 0 ? 0.0f : read_float(x.dtype, line_from(x, target).address);
    const float weight = target < 0 ? 0.0f : class_weight(args, target);
    const gpu_weights row =
        team_weights(form, team.size, shared, weigh_line(form, team.size, x, team.end));
    const float log_sum = row.sum == 0.0f ? GPU_NAN : gpu_log(row.sum);
    float loss = args->kept * weight * (row.most - logit + log_sum);
    if (args->spread != 0.0f) {
        const float terms = smoothing_terms(args, team, x, row.most, log_sum);
        loss = (args->kept != 0.0f ? loss : 0.0f) +
               args->spread * team_reduce(TEAM_SUM, team.size, shared, terms);
    }
    loss = target < 0 ? 0.0f : loss;
    if (team.leads && args->lse.address)
        write_for_row(space, &args->lse, team.row, row.most + log_sum);
    if (args->totals)
        write_totals(args, shared, block_index(space), loss, weight);
    else if (team.leads)
        write_for_row(space, &args->loss, team.row, loss);
}
GPU_ENTRIES(row_losses, gpu_loss_args, GPU_TEAM_WORDS, 64)

/* One block. */
GPU_FUNCTION void total_loss(const gpu_loss_args *args, GPU_SHARED float *shared, int form)
{
    float loss = 0.0f;
    float weight = 0.0f;
    GPU_UNROLL_SOME
    for (int64_t i = gpu_thread(); i < args->total_count; i += GPU_BLOCK) {
        loss += GPU_AT(float, args->totals + 8 * i);
        weight += GPU_AT(float, args->totals + 8 * i + 4);
    }
    loss = team_reduce(TEAM_SUM, GPU_BLOCK, shared, loss);
    weight = team_reduce(TEAM_SUM, GPU_BLOCK, shared, weight);
    if (gpu_thread() == 0)
        write_float(args->loss.dtype, args->loss.address, args->averages ? loss / weight : loss);
}
GPU_ANY_ENTRY(total_loss, gpu_loss_args, GPU_TEAM_WORDS, 64)

/* One block finds what the gradients of all rows share. It reads targets eight at a time. */
GPU_FUNCTION void total_weights(const gpu_loss_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    float divisor = 0.0f;
    float all = 0.0f;
    for (int64_t row = gpu_thread(); row < space->rows && args->averages; row += 8 * GPU_BLOCK) {
        int64_t targets[8];
        GPU_UNROLL
        for (int i = 0; i < 8; i++) {
            const int64_t at = smaller(row + i * GPU_BLOCK, space->rows - 1);
            const uint64_t address = args->target.address + at * args->target.strides[0];
            targets[i] =
                args->target.dtype == GPU_I64 ? GPU_AT(int64_t, address) : GPU_AT(int32_t, address);
        }
        GPU_UNROLL
        for (int i = 0; i < 8; i++)
            if (row + i * GPU_BLOCK < space->rows && targets[i] != args->ignore_index &&
                (uint64_t)targets[i] < (uint64_t)space->columns)
                divisor += class_weight(args, targets[i]);
    }
    const int64_t classes = args->spread != 0.0f && args->weight.address ? space->columns : 0;
    GPU_UNROLL_SOME
    for (int64_t column = gpu_thread(); column < classes; column += GPU_BLOCK)
        all += class_weight(args, column);
    write_totals(args, shared, 0, divisor, all);
}
GPU_ANY_ENTRY(total_weights, gpu_loss_args, GPU_TEAM_WORDS, 64)

/* Turns the piece of x at column `start` into dx. Smoothing with weights takes the form GPU_ANY. */
GPU_FUNCTION void differentiate(const gpu_loss_args *args, gpu_piece piece, int64_t start,
                                int64_t target, float lse, float dout, float *x)
{
    const gpu_space *space = &args->space;
    const int is_uneven = piece.form == GPU_ANY && args->spread != 0.0f && args->weight.address;
    const float scale = args->averages ? gpu_quick_divide(dout, GPU_AT(float, args->totals)) : dout;
    const float all = is_uneven ? GPU_AT(float, args->totals + 4) : (float)space->columns;
    const float label = args->kept * class_weight(args, target);
    const float mass = label + args->spread * all;
    const int32_t place =
        (uint64_t)(target - start) >> 30 ? -GPU_PACK_BYTES : (int32_t)(target - start);
    GPU_UNROLL
    for (int i = 0; i < piece_count(piece); i++) {
        const int within = i % width_of(piece.form);
        const int32_t column = piece_column(piece, i - within);
        float wanted = args->spread;
        if (is_uneven && column < piece.end)
            wanted *= class_weight(args, start + column);
        if (place - column == within)
            wanted += label;
        x[i] = scale * (mass * weight_of(piece.form, x[i] - lse) - wanted);
    }
}

/* A team for each piece of each row. An ignored row is not read. */
GPU_FUNCTION void loss_gradient(const gpu_loss_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const int64_t team = (block_index(space) * GPU_BLOCK + gpu_thread()) >> space->team_shift;
    const int64_t row = quotient_of(team, &args->shares.by_count);
    const int64_t start = (team - row * args->shares.count) * args->shares.length;
    if (row >= space->rows)
        return;
    const gpu_line source = line_from(line_of(form, space, &args->x, row), start);
    const gpu_piece piece =
        piece_of(form, 1, 1u << space->team_shift, source, space->columns - start);
    const gpu_line dx = line_from(line_of(form, space, &args->dx, row), start);
    const float lse = read_for_row(space, &args->lse, row);
    const float dout = read_for_row(space, &args->loss, row);
    const int64_t target = class_of(args, row);
    float x[PIECE_VALUES];
    if (target >= 0) {
        read_piece(piece, source, 0, x);
        differentiate(args, piece, start, target, lse, dout, x);
    } else {
        GPU_UNROLL
        for (int i = 0; i < piece_count(piece); i++)
            x[i] = 0.0f;
    }
    write_piece(piece, dx, x);
}
GPU_ENTRIES(loss_gradient, gpu_loss_args, 1, 64)
