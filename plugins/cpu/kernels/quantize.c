/* quantize_linear and dequantize_linear. The walk takes each block for one element, which leaves
 * all operands the same shape. Without blocks, that is an elementwise walk. */
#include "kernels/kernels.h"
#include "vector/integers.h"
#include "views.h"

#include <math.h>
#include <stdlib.h>

/* The operands of the walk. */
enum { REAL, QUANTISED, SCALE, ZERO, OPERANDS };

_Static_assert((int)DP_QUANTIZE_LINEAR_BLOCK_SIZE == (int)DP_DEQUANTIZE_LINEAR_BLOCK_SIZE,
               "both operators begin with the same arguments");

typedef struct {
    bool quantizing, saturate;
    int64_t block, real_step, quantised_step; /* a block's length, and the strides within it */
} conversion;

INLINE bool is_f8(dp_dtype dtype)
{
    return dtype == DP_F8E4M3 || dtype == DP_F8E5M2;
}

INLINE vfloat number_of(dp_dtype dtype, vint bits)
{
    return is_f8(dtype) ? decode_f8(dtype == DP_F8E4M3 ? 3 : 2, bits)
                        : __builtin_convertvector(bits, vfloat);
}

INLINE vint quantize(dp_dtype dtype, bool saturate, vfloat quotient, vfloat zero)
{
    const float last_rounded_e4m3 = 464, largest_e5m2 = 57344;
    if (!is_f8(dtype)) {
        const float span = dtype == DP_I16 ? 0x1p16F : 0x1p8F, low = dtype == DP_U8 ? 0 : -span / 2;
        return truncate_within(round_small(quotient) + zero, low, low + span - 1);
    }
    const vfloat value = quotient + zero;
    if (dtype == DP_F8E4M3)
        return encode_f8(3, value) | ((vabs(value) > last_rounded_e4m3) & (saturate ? 0 : 0x7f));
    const float limit = saturate ? largest_e5m2 : INFINITY;
    return encode_f8(2, vmin(vsplat(limit), vmax(vsplat(-limit), value)));
}

/* Rounded once. The halves of an i32 are exact in f32, and so are their differences. */
INLINE vfloat difference(dp_dtype dtype, vint value, vint zero)
{
    if (dtype != DP_I32)
        return number_of(dtype, value) - number_of(dtype, zero);
    return number_of(dtype, (value >> 16) - (zero >> 16)) * 0x1p16F +
           number_of(dtype, (value & 0xffff) - (zero & 0xffff));
}

/* Without a zero point, the sign of an f8 that is 0 must be kept. */
INLINE vint absent_zero(dp_dtype dtype, bool quantizing)
{
    return (vint){0} + (is_f8(dtype) && quantizing ? 0x80 : 0);
}

INLINE vfloat splat_first(cpu_row row)
{
    if (row.dtype == DP_F32)
        return vsplat(*(const float *)row.data);
    const vshort bits = (vshort){0} + *(const uint16_t *)row.data;
    return row.dtype == DP_BF16 ? vfrom_bf16(bits) : vfrom_f16(bits);
}

INLINE void convert_run(dp_dtype dtype, bool quantizing, bool saturate, const cpu_row row[OPERANDS],
                        int64_t length)
{
    enum { AHEAD = 1024 };
    const cpu_row real = row[REAL], quantised = row[QUANTISED];
    const bool shared = row[SCALE].stride == 0 && row[ZERO].stride == 0;
    vfloat scale = splat_first(row[SCALE]);
    vint zero = absent_zero(dtype, quantizing);
    if (row[ZERO].data)
        zero = (vint){0} + (int32_t)dp_load_int(is_f8(dtype) ? DP_U8 : dtype, row[ZERO].data, 0);
    for (int64_t i = 0; i < length; i += LANES) {
        if (!shared)
            scale = load(0, row[SCALE], i, length);
        if (!shared && row[ZERO].data)
            zero = load_integers(dtype, row[ZERO], i, length);
        if (quantizing) {
            prefetch(real.dtype, real, i + AHEAD);
            const vfloat quotient = load(0, real, i, length) / scale;
            store_integers(dtype, quantised, i, length,
                           quantize(dtype, saturate, quotient, number_of(dtype, zero)));
        } else {
            prefetch(dtype, quantised, i + AHEAD);
            const vint value = load_integers(dtype, quantised, i, length);
            store(0, real, i, length, difference(dtype, value, zero) * scale);
        }
    }
}

/* Runs go along the blocks or across them, whichever has the closer elements. */
INLINE void convert_blocks(dp_dtype dtype, bool quantizing, const cpu_rows *rows)
{
    const conversion *of = rows->user;
    const int64_t within[OPERANDS] = {of->real_step, of->quantised_step};
    const bool along =
        of->block > 1 && (rows->length == 1 || llabs(of->real_step) < llabs(rows->row->stride));
    cpu_row row[OPERANDS];
    int64_t onward[OPERANDS];
    UNROLLED
    for (int operand = 0; operand < OPERANDS; operand++) {
        row[operand] = rows->row[operand];
        onward[operand] =
            (along ? row[operand].stride : within[operand]) * dp_dtype_bytes(row[operand].dtype);
        if (along)
            row[operand].stride = within[operand];
    }
    for (int64_t left = along ? rows->length : of->block; left > 0; left--) {
        convert_run(dtype, quantizing, of->saturate, row, along ? of->block : rows->length);
        UNROLLED
        for (int operand = 0; operand < OPERANDS; operand++)
            row[operand].data = cpu_moved(row[operand].data, onward[operand]);
    }
}

INLINE void convert_rows(bool quantizing, const cpu_rows *rows)
{
    const dp_dtype dtype = rows->row[QUANTISED].dtype;
    if (dtype == DP_U8)
        convert_blocks(DP_U8, quantizing, rows);
    else if (dtype == DP_I8)
        convert_blocks(DP_I8, quantizing, rows);
    else if (dtype == DP_I16)
        convert_blocks(DP_I16, quantizing, rows);
    else if (dtype == DP_F8E4M3)
        convert_blocks(DP_F8E4M3, quantizing, rows);
    else if (dtype == DP_F8E5M2 || quantizing)
        convert_blocks(DP_F8E5M2, quantizing, rows);
    else
        convert_blocks(DP_I32, quantizing, rows);
}

static void quantize_rows(const cpu_rows *rows)
{
    convert_rows(true, rows);
}

static void dequantize_rows(const cpu_rows *rows)
{
    convert_rows(false, rows);
}

static void walk(const conversion *of, const dp_tensor views[OPERANDS])
{
    if (of->block == 0 || dp_tensor_count(&views[REAL]) == 0)
        return;
    cpu_walk_elements(&(cpu_walk){.user = of,
                                  .function = of->quantizing ? quantize_rows : dequantize_rows,
                                  .operands = {&views[REAL], &views[QUANTISED], &views[SCALE],
                                               views[ZERO].dtype ? &views[ZERO] : NULL},
                                  .outputs = !of->quantizing && of->block == 1 ? 1U << REAL : 0,
                                  .weight = of->block});
}

/* The whole blocks, and then the partial one. */
static void walk_blocks(conversion of, dp_tensor views[OPERANDS], int32_t axis)
{
    const int64_t whole = views[REAL].shape[axis] / of.block;
    const int64_t rest = views[REAL].shape[axis] % of.block;
    of.real_step = views[REAL].strides[axis];
    of.quantised_step = views[QUANTISED].strides[axis];
    views[REAL].strides[axis] *= of.block;
    views[QUANTISED].strides[axis] *= of.block;
    for (dp_tensor *view = views; view < views + OPERANDS; view++)
        view->shape[axis] = whole;
    walk(&of, views);
    for (dp_tensor *view = views; view < views + OPERANDS; view++) {
        view->data =
            cpu_moved(view->data, whole * view->strides[axis] * dp_dtype_bytes(view->dtype));
        view->shape[axis] = 1;
    }
    of.block = rest;
    walk(&of, views);
}

static dp_status run(const dp_call *call, conversion of, uint32_t real, uint32_t quantised)
{
    const dp_tensor *x = call->args[DP_QUANTIZE_LINEAR_X].as.tensor;
    const dp_tensor *zero = dp_call_tensor(call, DP_QUANTIZE_LINEAR_ZERO_POINT);
    dp_tensor views[OPERANDS] = {*call->args[real].as.tensor, *call->args[quantised].as.tensor,
                                 *call->args[DP_QUANTIZE_LINEAR_SCALE].as.tensor,
                                 zero ? *zero : (dp_tensor){0}};
    const int64_t block = call->args[DP_QUANTIZE_LINEAR_BLOCK_SIZE].as.integer;
    if (dp_tensor_count(x) == 0)
        return DP_OK;
    of.block = 1;
    if (dp_tensor_count(&views[SCALE]) == 1) {
        walk(&of, views);
        return DP_OK;
    }
    const int32_t axis = cpu_axis(call, DP_QUANTIZE_LINEAR_AXIS, x);
    if (block > 0) {
        of.block = cpu_min(block, x->shape[axis]);
        walk_blocks(of, views, axis);
        return DP_OK;
    }
    views[SCALE] = cpu_view_padded(&views[SCALE], x->rank - axis);
    views[ZERO] = cpu_view_padded(&views[ZERO], x->rank - axis);
    walk(&of, views);
    return DP_OK;
}

static dp_status run_quantize(const dp_call *call)
{
    const conversion of = {.quantizing = true,
                           .saturate = call->args[DP_QUANTIZE_LINEAR_SATURATE].as.integer};
    return run(call, of, DP_QUANTIZE_LINEAR_X, DP_QUANTIZE_LINEAR_OUT);
}

static dp_status run_dequantize(const dp_call *call)
{
    return run(call, (conversion){0}, DP_DEQUANTIZE_LINEAR_OUT, DP_DEQUANTIZE_LINEAR_X);
}

const dp_kernel PER_ISA(cpu_quantize_kernels)[] = {
    DP_KERNEL(QUANTIZE_LINEAR, .dtypes = cpu_float_dtypes, .run = run_quantize),
    DP_KERNEL(DEQUANTIZE_LINEAR, .dtypes = cpu_float_dtypes, .run = run_dequantize),
    {0},
};
