/* What only AVX-512 has instructions for. Part of vector.h. */
#ifndef CPU_VECTOR_EMULATED_H
#define CPU_VECTOR_EMULATED_H

/* Loads and stores of fewer than LANES elements, which touch no others. Missing lanes are 0. */
INLINE vfloat vload_part(const float *source, int64_t count)
{
    float lanes[LANES] = {0};
    for (int lane = 0; lane < LANES; lane++)
        if (lane < count)
            lanes[lane] = source[lane];
    vfloat value;
    memcpy(&value, lanes, sizeof value);
    return value;
}

INLINE vshort vload_short_part(const uint16_t *source, int64_t count)
{
    uint16_t lanes[LANES] = {0};
    for (int lane = 0; lane < LANES; lane++)
        if (lane < count)
            lanes[lane] = source[lane];
    vshort value;
    memcpy(&value, lanes, sizeof value);
    return value;
}

INLINE void vstore_part(float *target, vfloat value, int64_t count)
{
    for (int lane = 0; lane < LANES; lane++)
        if (lane < count)
            target[lane] = value[lane];
}

INLINE void vstore_short_part(uint16_t *target, vshort value, int64_t count)
{
    for (int lane = 0; lane < LANES; lane++)
        if (lane < count)
            target[lane] = value[lane];
}

#endif
