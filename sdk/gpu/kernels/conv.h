/* What the convolutions' two kernels share. They take any strides: the form gives only the dtype of
 * the image and the factor. */
#ifndef GPU_CONV_H
#define GPU_CONV_H

#include "functions.h"

#include "conv_args.h"

/* A row's or a term's share of the offsets and the coordinates. */
typedef struct site {
    uint64_t image, own;
    uint32_t at[GPU_CONV_AXES];
    uint32_t exists;
} site;

GPU_FUNCTION void advance(site *spot, const gpu_conv_digit *digit, uint64_t count)
{
    spot->image += count * digit->image_stride;
    spot->own += count * digit->own_stride;
    GPU_UNROLL
    for (int axis = 0; axis < GPU_CONV_AXES; axis++)
        spot->at[axis] += (uint32_t)count * digit->steps[axis];
}

/* Moves by `number`, which counts through the first `digits`. Gives the residual's offset. */
GPU_FUNCTION uint64_t locate(site *spot, const gpu_conv_index *index, int digits, uint64_t number)
{
    uint64_t residual = 0;
    GPU_UNROLL
    for (int i = digits - 1; i >= 0; i--) {
        const gpu_conv_digit *digit = &index->digits[i];
        if (i < digits - 1 && digit->length == 1) /* and so are all earlier ones */
            break;
        const uint64_t outer = i > 0 ? quotient_of(number, &digit->by_length) : 0;
        number -= outer * digit->length;
        advance(spot, digit, number);
        residual += number * digit->residual_stride;
        number = outer;
    }
    return residual;
}

GPU_FUNCTION site first_row(const gpu_conv_args *args, int exists)
{
    const site row = {args->image.address,
                      0,
                      {args->origin[0], args->origin[1], args->origin[2]},
                      (uint32_t)exists};
    return row;
}

/* The last digit of *number in an axis of the space, which it takes off. */
GPU_FUNCTION int64_t take_digit(const gpu_space *space, int axis, int64_t *number)
{
    const int64_t whole = *number;
    *number = (int64_t)quotient_of(whole, &space->by_shape[axis]);
    return whole - *number * space->shape[axis];
}

/* An element's bits, or those of 0. It is widened later, so that several reads are in flight. */
GPU_FUNCTION uint32_t fetch_one(int wanted, int form, uint64_t address)
{
    uint32_t bits = 0;
    if (wanted)
        bits = form == GPU_F32 ? GPU_AT(uint32_t, address) : GPU_AT(uint16_t, address);
    return bits;
}

GPU_FUNCTION float widen(int form, uint32_t bits)
{
    if (form == GPU_F16)
        return gpu_float_from_f16((uint16_t)bits);
    return gpu_float_from_bits(form == GPU_BF16 ? bits << 16 : bits);
}

GPU_FUNCTION void write_result(const gpu_conv_args *args, uint64_t out, uint64_t residual,
                               int64_t channel, float sum)
{
    if (args->bias.dtype)
        sum += read_float(args->bias.dtype, args->bias.address + channel * args->bias.stride);
    if (args->residual.dtype)
        sum += read_float(args->residual.dtype,
                          args->residual.address + residual + channel * args->residual.stride);
    write_float(args->out.dtype, args->out.address + out + channel * args->out.stride,
                activated(GPU_ANY, args->activation, sum));
}

#endif
