/* What an element's bits stand for: its value, or a key that orders it as an unsigned integer. */
#ifndef GPU_KEYS_H
#define GPU_KEYS_H

#include "number.h"

typedef struct gpu_order {
    uint64_t sign;     /* the sign bit, or 0 */
    uint64_t infinity; /* its bits, or 0 for an integer */
} gpu_order;

GPU_FUNCTION gpu_order order_of(uint32_t dtype)
{
    gpu_order order;
    order.sign = dtype == GPU_BOOL || dtype == GPU_U8 ? 0 : bit(8 * bytes_of(dtype) - 1);
    order.infinity = is_integer(dtype) ? 0 : order.sign - bit(fraction_bits_of(dtype));
    return order;
}

/* A key is as wide as its element. Both zeros have one key, and all NaNs the greatest. */
GPU_FUNCTION uint64_t key_of(gpu_order order, uint64_t bits)
{
    const uint64_t magnitude = bits & ~order.sign;
    const uint64_t number = bits == magnitude ? order.sign + magnitude : order.sign - magnitude;
    const uint64_t real = magnitude > order.infinity ? 2 * order.sign - 1 : number;
    return order.infinity ? real : bits ^ order.sign;
}

/* One of the elements that have the key. */
GPU_FUNCTION uint64_t bits_of_key(gpu_order order, uint64_t key)
{
    return order.infinity && key < order.sign ? 2 * order.sign - key : key ^ order.sign;
}

GPU_FUNCTION int is_key_shared(gpu_order order, uint64_t key)
{
    return order.infinity && (key == order.sign || key == 2 * order.sign - 1);
}

GPU_FUNCTION uint64_t integer_from(uint32_t dtype, gpu_order order, uint64_t bits)
{
    return dtype == GPU_BOOL ? bits != 0 : (bits ^ order.sign) - order.sign;
}

/* An f32, f16 or bf16. */
GPU_FUNCTION float float_from(uint32_t dtype, uint64_t bits)
{
    return dtype == GPU_F16 ? gpu_float_from_f16((uint16_t)bits)
                            : gpu_float_from_bits((uint32_t)bits << (dtype == GPU_F32 ? 0 : 16));
}

#endif
