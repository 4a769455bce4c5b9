/* A bundle is a few neighbouring channels of one pixel, which share a thread's arithmetic on
 * places. With channels last it is an aligned pack, and the form is the dtype. At any other strides
 * it is GPU_BUNDLE single elements, and the form is the dtype plus FORM_APART. */
#ifndef GPU_BUNDLE_H
#define GPU_BUNDLE_H

#include "kernel.h"

#include "vision_args.h"

#define FORM_APART 4

/* body_f32 and so on for packs, and body_apart_f32 and so on. */
#define BUNDLE_ENTRIES_OF(body, suffix, dtype, args_type, words, registers)                        \
    GPU_ENTRY(body##_##suffix, body, args_type, words, registers, dtype)                           \
    GPU_ENTRY(body##_apart_##suffix, body, args_type, words, registers, (dtype) + FORM_APART)
#define BUNDLE_ENTRIES(body, args_type, words, registers)                                          \
    BUNDLE_ENTRIES_OF(body, f32, GPU_F32, args_type, words, registers)                             \
    BUNDLE_ENTRIES_OF(body, f16, GPU_F16, args_type, words, registers)                             \
    BUNDLE_ENTRIES_OF(body, bf16, GPU_BF16, args_type, words, registers)

GPU_FUNCTION int is_apart(int form)
{
    return form >= FORM_APART;
}

GPU_FUNCTION int dtype_of(int form)
{
    return form % FORM_APART;
}

GPU_FUNCTION int channels_of(int form)
{
    return is_apart(form) ? GPU_BUNDLE : width_of(form);
}

typedef struct gpu_bundle {
    uint64_t address;
    int64_t step;  /* from one channel to the next */
    int32_t count; /* at least 1; only the last bundle of single elements may be short */
} gpu_bundle;

GPU_FUNCTION gpu_bundle bundle_at(uint64_t pixel, int64_t step, int64_t channel, int64_t channels)
{
    const gpu_bundle bundle = {pixel + channel * step, step,
                               (int32_t)smaller(channels - channel, GPU_MAX_WIDTH)};
    return bundle;
}

GPU_FUNCTION gpu_bundle moved(gpu_bundle bundle, int64_t bytes)
{
    bundle.address += bytes;
    return bundle;
}

/* Single elements have a word each, and a short bundle repeats its last. Here and in the callers,
 * addresses advance by sums: a compiler would repeat a product of 64 bits for every access. */
GPU_FUNCTION gpu_words fetch_bundle(int wanted, int form, gpu_bundle bundle)
{
    const gpu_words zeros = {0, 0, 0, 0};
    uint32_t words[GPU_BUNDLE];
    if (!wanted)
        return zeros;
    if (!is_apart(form))
        return gpu_read(bundle.address);
    GPU_UNROLL
    for (int i = 0; i < GPU_BUNDLE; i++) {
        words[i] = dtype_of(form) == GPU_F32 ? GPU_AT(uint32_t, bundle.address)
                                             : GPU_AT(uint16_t, bundle.address);
        bundle.address += i + 1 < bundle.count ? bundle.step : 0;
    }
    const gpu_words bits = {words[0], words[1], words[2], words[3]};
    return bits;
}

/* Starts to read GPU_GROUP bundles, `step` bytes apart, and leaves *bundle at the next. Where fewer
 * are `left`, the last of them is repeated. */
GPU_FUNCTION void fetch_group(int form, gpu_bundle *bundle, int64_t step, int32_t left,
                              gpu_words *held)
{
    GPU_UNROLL
    for (int i = 0; i < GPU_GROUP; i++) {
        held[i] = fetch_bundle(1, form, *bundle);
        bundle->address += i + 1 < left ? step : 0;
    }
}

GPU_FUNCTION void put_bundle(int form, gpu_bundle bundle, gpu_words bits)
{
    const uint32_t words[GPU_BUNDLE] = {bits.x, bits.y, bits.z, bits.w};
    if (!is_apart(form)) {
        gpu_write(bundle.address, bits);
        return;
    }
    GPU_UNROLL
    for (int i = 0; i < GPU_BUNDLE; i++) {
        const int exists = i == 0 || i < bundle.count;
        if (exists && dtype_of(form) == GPU_F32)
            GPU_AT(uint32_t, bundle.address) = words[i];
        else if (exists)
            GPU_AT(uint16_t, bundle.address) = (uint16_t)words[i];
        bundle.address += bundle.step;
    }
}

GPU_FUNCTION void unpack_bundle(int form, gpu_words bits, float *values)
{
    const uint32_t words[GPU_BUNDLE] = {bits.x, bits.y, bits.z, bits.w};
    if (channels_of(form) != GPU_BUNDLE || dtype_of(form) == GPU_F32) {
        unpack(dtype_of(form), bits, values);
        return;
    }
    GPU_UNROLL
    for (int i = 0; i < GPU_BUNDLE; i++)
        values[i] = dtype_of(form) == GPU_F16 ? gpu_float_from_f16((uint16_t)words[i])
                                              : gpu_float_from_bits(words[i] << 16);
}

GPU_FUNCTION void store_bundle(int form, gpu_bundle bundle, const float *values)
{
    uint32_t words[GPU_BUNDLE];
    GPU_UNROLL
    for (int i = 0; i < GPU_BUNDLE; i++) {
        if (dtype_of(form) == GPU_F32)
            words[i] = gpu_bits_from_float(values[i]);
        else if (is_apart(form))
            words[i] = narrow_pair(dtype_of(form), values[i], 0.0f);
        else
            words[i] = narrow_pair(form, values[2 * i], values[2 * i + 1]);
    }
    const gpu_words bits = {words[0], words[1], words[2], words[3]};
    put_bundle(form, bundle, bits);
}

#endif
