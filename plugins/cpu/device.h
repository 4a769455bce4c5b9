/* The open device, which kernels find in call->context. */
#ifndef CPU_DEVICE_H
#define CPU_DEVICE_H

#include "blocks.h"
#include "machine.h"
#include "matmul/onednn.h"

typedef struct {
    cpu_isa isa;
    /* NULL where the instructions are absent or were not chosen. */
    cpu_multiply *multiply_pairs, *multiply_tiles;
    cpu_onednn onednn;
    cpu_arena arena;
    uint32_t kernel_count;
    dp_kernel kernels[];
} cpu_device;

#endif
