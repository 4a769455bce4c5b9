/* The parts of access.h that are too long to inline. */
#include "vector/access.h"

vfloat PER_ISA(cpu_gather)(const void *data, dp_dtype dtype, int64_t stride, int64_t count)
{
    if (stride == 1)
        return load_dense(dtype, data, 0, count);
    if (stride == 0)
        return vfirst(vsplat(load_dense(dtype, data, 0, 1)[0]), count, 0);
    if (dtype == DP_F32) {
        float lanes[LANES] = {0};
        for (int64_t lane = 0; lane < count; lane++)
            lanes[lane] = ((const float *)data)[lane * stride];
        return vload(lanes);
    }
    uint16_t lanes[LANES] = {0};
    for (int64_t lane = 0; lane < count; lane++)
        lanes[lane] = ((const uint16_t *)data)[lane * stride];
    return load_dense(dtype, lanes, 0, LANES);
}

void PER_ISA(cpu_scatter)(void *data, dp_dtype dtype, int64_t stride, int64_t count, vfloat value)
{
    if (dtype == DP_F32) {
        for (int64_t lane = 0; lane < count; lane++)
            ((float *)data)[lane * stride] = value[lane];
        return;
    }
    const vshort bits = dtype == DP_BF16 ? vto_bf16(value) : vto_f16(value);
    for (int64_t lane = 0; lane < count; lane++)
        ((uint16_t *)data)[lane * stride] = bits[lane];
}

INLINE void convert(dp_dtype to, cpu_row target, dp_dtype from, cpu_row source, int64_t length)
{
    for (int64_t index = 0; index < length; index += LANES)
        store(to, target, index, length, load(from, source, index, length));
}

void PER_ISA(cpu_convert_row)(const cpu_row *target, const cpu_row *source, int64_t length)
{
    const dp_dtype to = target->stride == 1 ? target->dtype : 0;
    const dp_dtype from = source->stride == 1 ? source->dtype : 0;
    if (to && to == from && !target->streamed && length > 0)
        memmove(target->data, source->data, (size_t)(length * dp_dtype_bytes(to)));
    else if (to == DP_F32 && from == DP_BF16)
        convert(DP_F32, *target, DP_BF16, *source, length);
    else if (to == DP_F32 && from == DP_F16)
        convert(DP_F32, *target, DP_F16, *source, length);
    else if (to == DP_BF16 && from == DP_F32)
        convert(DP_BF16, *target, DP_F32, *source, length);
    else if (to == DP_F16 && from == DP_F32)
        convert(DP_F16, *target, DP_F32, *source, length);
    else
        convert(0, *target, 0, *source, length);
}
