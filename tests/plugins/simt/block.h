/* Runs one block of a kernel at a time, with a fibre for each of its threads. */
#ifndef SIMT_BLOCK_H
#define SIMT_BLOCK_H

#include "thread.h"

enum { SIMT_THREADS = 256, SIMT_SHARED_BYTES = 48 << 10 };

typedef struct simt_launch {
    simt_kernel *kernel;
    const void *args;
    uint32_t blocks; /* of SIMT_THREADS threads */
    uint32_t lanes;  /* a power of two, up to 64 */
    uint64_t seed;   /* of the order of blocks, sub-groups and lanes */
} simt_launch;

typedef struct simt_block simt_block;

/* NULL without memory. */
simt_block *simt_block_create(void);
void simt_block_destroy(simt_block *block);

/* NULL, or what the kernel did wrong, which lasts until the next run. */
const char *simt_block_run(simt_block *block, const simt_launch *launch, uint32_t index);

/* SplitMix64's finaliser. */
static inline uint64_t simt_mix(uint64_t bits)
{
    bits += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

#endif
