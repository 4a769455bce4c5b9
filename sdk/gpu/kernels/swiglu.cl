/* SwiGLU and its gradients, bound by memory. A thread does one pack of gates and values, except
 * where the gradient of the scale needs a sum along the row: then a team walks the row. */
#include "functions.h"
#include "team.h"

/* `is_plain` is a constant: there is no bias, at most one axis of rows, and 31 bits index all. */
GPU_FUNCTION gpu_row own_row(const gpu_space *space, const gpu_operand *operand, int64_t row,
                             int is_plain)
{
    return is_plain ? row_at(space, operand, row * operand->strides[0])
                    : row_of(space, operand, row);
}

GPU_FUNCTION void write_gated(const gpu_swiglu_args *args, int form, int64_t row, int64_t column,
                              int is_plain)
{
    const gpu_space *space = &args->space;
    float gate[GPU_MAX_WIDTH], value[GPU_MAX_WIDTH];
    const gpu_row gates = own_row(space, &args->gate, row, is_plain);
    const gpu_row values = own_row(space, &args->value, row, is_plain);
    const gpu_words gate_pack = fetch_if(1, form, gates, column);
    const gpu_words value_pack = fetch_if(1, form, values, column);
    float scale = 1.0f;
    if (args->scale.address)
        scale = read_float(args->scale.dtype, own_row(space, &args->scale, row, is_plain).address);
    unpack(form, gate_pack, gate);
    unpack(form, value_pack, value);
    if (!is_plain) {
        add_optional(form, row_at(space, &args->gate_bias, 0), column, gate);
        add_optional(form, row_at(space, &args->value_bias, 0), column, value);
    }
    GPU_UNROLL
    for (int i = 0; i < width_of(form); i++)
        value[i] = gate[i] * sigmoid(form, gate[i]) * value[i] * scale;
    store(form, own_row(space, &args->out, row, is_plain), column, value);
}

GPU_FUNCTION void swiglu(const gpu_swiglu_args *args, GPU_SHARED float *shared, int form)
{
    int64_t row, column;
    if (take_columns(&args->space, width_of(form), &row, &column))
        write_gated(args, form, row, column, 0);
}
GPU_ENTRIES(swiglu, gpu_swiglu_args, 1, 40)

/* With fewer registers, a third more threads have their reads in flight. */
GPU_FUNCTION void plain_swiglu(const gpu_swiglu_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const uint32_t index =
        ((uint32_t)block_index(space) * GPU_BLOCK + gpu_thread()) * width_of(form);
    const uint32_t row = narrow_quotient(index, &space->by_columns);
    if (row < (uint32_t)space->rows)
        write_gated(args, form, row, index - row * (uint32_t)space->columns, 1);
}
GPU_FLOAT_ENTRIES(plain_swiglu, gpu_swiglu_args, 1, 32)

typedef struct gradient_rows {
    gpu_row gate, value, dout, dgate, dvalue;
} gradient_rows;

GPU_FUNCTION gradient_rows find_gradient_rows(const gpu_swiglu_bwd_args *args, int64_t row)
{
    const gpu_space *space = &args->space;
    const gradient_rows rows = {row_of(space, &args->gate, row), row_of(space, &args->value, row),
                                row_of(space, &args->dout, row), row_of(space, &args->dgate, row),
                                row_of(space, &args->dvalue, row)};
    return rows;
}

/* Writes one pack of both gradients, and returns its part of the scale's. */
GPU_FUNCTION float write_gradients(int form, gradient_rows rows, int64_t column, float scale)
{
    float gate[GPU_MAX_WIDTH], value[GPU_MAX_WIDTH], dout[GPU_MAX_WIDTH];
    float dscale = 0.0f;
    load(form, rows.gate, column, gate);
    load(form, rows.value, column, value);
    load(form, rows.dout, column, dout);
    GPU_UNROLL
    for (int i = 0; i < width_of(form); i++) {
        const float sigma = sigmoid(form, gate[i]);
        const float silu = gate[i] * sigma;
        const float scaled = dout[i] * scale;
        dscale += dout[i] * silu * value[i];
        gate[i] = scaled * value[i] * sigma * (1.0f + gate[i] * (1.0f - sigma));
        value[i] = scaled * silu;
    }
    store(form, rows.dgate, column, gate);
    store(form, rows.dvalue, column, value);
    return dscale;
}

GPU_FUNCTION void swiglu_bwd(const gpu_swiglu_bwd_args *args, GPU_SHARED float *shared, int form)
{
    int64_t row, column;
    if (take_columns(&args->space, width_of(form), &row, &column))
        write_gradients(form, find_gradient_rows(args, row), column, 1.0f);
}
GPU_ENTRIES(swiglu_bwd, gpu_swiglu_bwd_args, 1, 40)

GPU_FUNCTION void swiglu_scale_bwd(const gpu_swiglu_bwd_args *args, GPU_SHARED float *shared,
                                   int form)
{
    const gpu_space *space = &args->space;
    const gpu_team team = join_team(space, form);
    const gradient_rows rows = find_gradient_rows(args, team.row);
    const float scale = read_for_row(space, &args->scale, team.row);
    float dscale = 0.0f;
    GPU_NO_UNROLL
    for (int64_t column = team.first; column < team.end; column += team.step)
        dscale += write_gradients(form, rows, column, scale);
    dscale = team_reduce(TEAM_SUM, team.size, shared, dscale);
    if (team.leads && args->dscale.address)
        write_for_row(space, &args->dscale, team.row, dscale);
}
GPU_ENTRIES(swiglu_scale_bwd, gpu_swiglu_bwd_args, GPU_TEAM_WORDS, 48)
