/* fp8_quant, fp8_dequant and SwiGLU with quantisation. Elements pass through f32 in the first-level
 * cache, a band of rows of one block's width at a time, so a transposed input is read along its
 * fast axis too. */
#include "by_number.h"
#include "kernels/kernels.h"
#include "matmul/stage.h"
#include "vector/e4m3.h"
#include "vector/functions.h"
#include "vector/greatest.h"
#include "views.h"

#include <math.h>

enum { BAND = 16 };

/* A block's row in f32. It is 0 from its end to the end of that vector. */
typedef vfloat line[SCALED_BLOCK / LANES];

/* As integers, magnitudes keep their order and NaN is the largest. */
INLINE vint add_magnitudes(vint largest, const line values, int64_t length)
{
    for (int64_t i = 0; i < cpu_divide_up(length, LANES); i++)
        largest = vgreater(largest, (vint)vabs(values[i]));
    return largest;
}

INLINE float scale_for(vint magnitudes, bool pow2)
{
    const float least = 1e-4F, largest_e4m3 = 448;
    const float amax = ((vfloat)vgreatest(magnitudes))[0];
    const float scale = (amax < least ? least : amax) / largest_e4m3;
    if (!pow2 || isnan(scale))
        return scale;
    return ((vfloat)(((vuint)vsplat(scale) + 0x7fffff) & 0x7f800000))[0];
}

INLINE void divide_line(cpu_row q, const line values, int64_t length, float scale)
{
    for (int64_t i = 0; i < length; i += LANES)
        store_e4m3(q, i, length, values[i / LANES] / scale);
}

/* The usual line gets a loop without branches. */
static void store_quotients(char *q, int64_t stride, const line values, int64_t length, float scale)
{
    if (stride == 1 && length == SCALED_BLOCK)
        divide_line((cpu_row){.data = q, .stride = 1}, values, SCALED_BLOCK, scale);
    else
        divide_line((cpu_row){.data = q, .stride = stride}, values, length, scale);
}

typedef struct {
    const dp_tensor *source, *target, *scale;
    bool squares, pow2;
    int64_t tile_rows, down, across;
} tile_job;

/* One block wide. A square has one scale, and any other tile one for each row. */
typedef struct {
    cpu_matrix source, target, scale;
} tile;

static tile tile_at(const tile_job *job, int64_t number)
{
    const int64_t block = number % job->across, column = block * SCALED_BLOCK;
    const int64_t rows = job->tile_rows, row = number / job->across % job->down * rows;
    const int64_t matrix = number / job->across / job->down;
    return (tile){
        cpu_matrix_block(cpu_matrix_of(job->source, matrix), row, rows, column, SCALED_BLOCK),
        cpu_matrix_block(cpu_matrix_of(job->target, matrix), row, rows, column, SCALED_BLOCK),
        cpu_matrix_block(cpu_matrix_of(job->scale, matrix), job->squares ? row / SCALED_BLOCK : row,
                         rows, block, 1)};
}

/* Returns how many rows the band has. */
static int64_t read_band(const tile *of, int64_t first, line band[BAND])
{
    const cpu_matrix source = cpu_matrix_block(of->source, first, BAND, 0, SCALED_BLOCK);
    PER_ISA(cpu_stage_rows)(band, sizeof(line), DP_F32, &source);
    return source.rows;
}

/* Asks for a row's part of the next tile. */
INLINE void fetch_onward(const cpu_matrix *matrix, int64_t row)
{
    const int64_t bytes = SCALED_BLOCK * dp_dtype_bytes(matrix->dtype);
    const char *data = cpu_matrix_row(matrix, row).data;
    for (int64_t at = bytes; matrix->column_stride == 1 && at < 2 * bytes; at += CPU_CACHE_LINE)
        __builtin_prefetch(cpu_moved(data, at), 0, 2);
}

static vint square_magnitudes(const tile *of, line band[BAND])
{
    vint largest = {0};
    for (int64_t first = 0; first < of->source.rows; first += BAND) {
        const int64_t rows = read_band(of, first, band);
        for (int64_t row = 0; row < rows; row++)
            largest = add_magnitudes(largest, band[row], of->source.columns);
    }
    return largest;
}

static void quantize_tile(const void *data, int64_t number, int thread)
{
    (void)thread;
    const tile_job *job = data;
    const tile of = tile_at(job, number);
    const int64_t length = of.source.columns;
    line band[BAND];
    float scales[BAND];
    const float shared = job->squares ? scale_for(square_magnitudes(&of, band), job->pow2) : 0;
    for (int64_t first = 0; first < of.source.rows; first += BAND) {
        const int64_t rows = read_band(&of, first, band);
        /* In a loop of their own, the rows' long chains of steps overlap. */
        for (int64_t row = 0; row < rows; row++)
            scales[row] = job->squares
                              ? shared
                              : scale_for(add_magnitudes((vint){0}, band[row], length), job->pow2);
        for (int64_t row = 0; row < rows; row++) {
            fetch_onward(&of.source, first + row);
            fetch_onward(&of.target, first + row);
            *cpu_matrix_float(&of.scale, job->squares ? 0 : first + row, 0) = scales[row];
            store_quotients(cpu_matrix_row(&of.target, first + row).data, of.target.column_stride,
                            band[row], length, scales[row]);
        }
    }
}

INLINE void multiply_line(dp_dtype dense, cpu_row out, const line values, int64_t length,
                          float scale)
{
    for (int64_t i = 0; i < length; i += LANES)
        store(dense, out, i, length, values[i / LANES] * scale);
}

static void dequantize_tile(const void *data, int64_t number, int thread)
{
    (void)thread;
    const tile_job *job = data;
    const tile of = tile_at(job, number);
    const int64_t length = of.source.columns;
    line band[BAND];
    for (int64_t first = 0; first < of.source.rows; first += BAND) {
        const int64_t rows = read_band(&of, first, band);
        for (int64_t row = 0; row < rows; row++) {
            const float scale = *cpu_matrix_float(&of.scale, job->squares ? 0 : first + row, 0);
            const cpu_row out =
                cpu_output_row(job->target, cpu_matrix_row(&of.target, first + row));
            if (out.dtype == DP_BF16 && out.stride == 1 && length == SCALED_BLOCK)
                multiply_line(DP_BF16, out, band[row], SCALED_BLOCK, scale);
            else
                multiply_line(0, out, band[row], length, scale);
        }
    }
}

/* A tile of a transposed source is tall, so that it uses up the cache lines that it touches. */
static void walk_tiles(cpu_number_function *function, tile_job job)
{
    const cpu_matrix first = cpu_matrix_of(job.source, 0);
    const int64_t matrices = job.source->rank > 2 ? job.source->shape[0] : 1;
    job.tile_rows = job.squares || cpu_matrix_is_by_columns(&first) ? SCALED_BLOCK : BAND;
    job.down = cpu_divide_up(first.rows, job.tile_rows);
    job.across = cpu_divide_up(first.columns, SCALED_BLOCK);
    cpu_walk_numbers(function, &job, matrices * job.down * job.across,
                     cpu_min(first.rows, job.tile_rows) * SCALED_BLOCK);
}

static dp_status run_quant(const dp_call *call)
{
    walk_tiles(quantize_tile,
               (tile_job){.source = call->args[DP_FP8_QUANT_X].as.tensor,
                          .target = dp_call_tensor(call, DP_FP8_QUANT_Q),
                          .scale = dp_call_tensor(call, DP_FP8_QUANT_SCALE),
                          .squares = call->args[DP_FP8_QUANT_BLOCK_ROWS].as.integer != 1,
                          .pow2 = call->args[DP_FP8_QUANT_POW2].as.integer});
    return DP_OK;
}

static dp_status run_dequant(const dp_call *call)
{
    walk_tiles(dequantize_tile,
               (tile_job){.source = call->args[DP_FP8_DEQUANT_Q].as.tensor,
                          .target = dp_call_tensor(call, DP_FP8_DEQUANT_OUT),
                          .scale = dp_call_tensor(call, DP_FP8_DEQUANT_SCALE),
                          .squares = call->args[DP_FP8_DEQUANT_BLOCK_ROWS].as.integer != 1});
    return DP_OK;
}

enum { GATE, VALUE, SCALE, Q, Q_SCALE };

/* Returns the magnitudes. */
INLINE vint activate(dp_dtype dense, const cpu_rows *rows, float factor, int64_t first,
                     int64_t length, line made)
{
    enum { AHEAD = 512 };
    const cpu_row gates = cpu_row_from(rows->row[GATE], first);
    const cpu_row values = cpu_row_from(rows->row[VALUE], first);
    for (int64_t i = 0; i < length; i += LANES) {
        prefetch(dense, gates, i + AHEAD);
        prefetch(dense, values, i + AHEAD);
        const vfloat product =
            vsilu(load(dense, gates, i, length)) * load(dense, values, i, length);
        made[i / LANES] = vfirst(product * factor, length - i, 0);
    }
    return add_magnitudes((vint){0}, made, length);
}

INLINE void swiglu_row(dp_dtype dense, const cpu_rows *rows)
{
    const bool pow2 = rows->call->args[DP_FUSED_SWIGLU_SCALE_FP8_QUANT_POW2].as.integer;
    const float factor = load_scalar(rows->row[SCALE]);
    for (int64_t first = 0; first < rows->length; first += SCALED_BLOCK) {
        const int64_t length = cpu_min(rows->length - first, SCALED_BLOCK);
        line made;
        const float scale = scale_for(activate(dense, rows, factor, first, length, made), pow2);
        *(float *)cpu_row_from(rows->row[Q_SCALE], first / SCALED_BLOCK).data = scale;
        store_quotients(cpu_row_from(rows->row[Q], first).data, rows->row[Q].stride, made, length,
                        scale);
    }
}

/* The outputs have dtypes of their own, so the walk never finds the rows dense. */
static void swiglu_rows(const cpu_rows *given)
{
    cpu_rows rows = *given;
    rows.dense = rows.row[GATE].stride == 1 ? rows.row[GATE].dtype : 0;
    specialize(swiglu_row, &rows);
}

static dp_status run_swiglu(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, DP_FUSED_SWIGLU_SCALE_FP8_QUANT_X);
    const dp_tensor gates = cpu_view_half(x, 0), values = cpu_view_half(x, 1);
    const dp_tensor scale =
        cpu_view_padded(dp_call_tensor(call, DP_FUSED_SWIGLU_SCALE_FP8_QUANT_SCALE), 2);
    cpu_walk_rows(
        &(cpu_walk){.call = call,
                    .function = swiglu_rows,
                    .operands = {&gates, &values, &scale,
                                 dp_call_tensor(call, DP_FUSED_SWIGLU_SCALE_FP8_QUANT_Q),
                                 dp_call_tensor(call, DP_FUSED_SWIGLU_SCALE_FP8_QUANT_Q_SCALE)}});
    return DP_OK;
}

const dp_kernel PER_ISA(cpu_fp8_kernels)[] = {
    DP_KERNEL(FP8_QUANT, .dtypes = cpu_float_dtypes, .run = run_quant),
    DP_KERNEL(FP8_DEQUANT, .dtypes = cpu_float_dtypes, .run = run_dequant),
    DP_KERNEL(FUSED_SWIGLU_SCALE_FP8_QUANT, .dtypes = cpu_float_dtypes, .run = run_swiglu),
    {0},
};
