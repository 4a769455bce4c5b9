/* What a kernel sees of the executor. A thread's record lies at the top of its aligned stack, so a
 * module finds it without thread-local storage, and imports no symbol. */
#ifndef SIMT_THREAD_H
#define SIMT_THREAD_H

#include <stdint.h>

enum { SIMT_STACK_BYTES = 1 << 17 };

/* A `place` is a constant text, "FILE:LINE". */
typedef struct simt_services {
    void (*barrier)(const char *place);
    uint32_t (*shuffle)(const char *place, uint32_t value, uint32_t lane);
    uint64_t (*ballot)(const char *place, int truth);
    float *(*shared)(uint32_t words);
    /* Ends the launch, and does not return. */
    void (*misaligned)(const char *place, uint64_t address);
} simt_services;

typedef struct simt_thread {
    const simt_services *services;
    struct simt_block *owner;
    uint32_t thread, block;
} simt_thread;

static inline simt_thread *simt_thread_at(uintptr_t in_stack)
{
    return (simt_thread *)((in_stack | (SIMT_STACK_BYTES - 1)) + 1) - 1;
}

static inline simt_thread *simt_self(void)
{
    return simt_thread_at((uintptr_t)__builtin_frame_address(0));
}

/* An entry point takes the address of its parameter. */
typedef void simt_kernel(const void *args);

#endif
