/* Switching between stacks on one thread of the host. */
#ifndef SIMT_CONTEXT_H
#define SIMT_CONTEXT_H

#include <stddef.h>

/* swapcontext makes a system call, which would be most of the time of a shuffle. */
#if defined(__x86_64__) && !defined(SIMT_UCONTEXT)
#define SIMT_OWN_SWITCH 1
typedef struct simt_context {
    void *stack_pointer;
} simt_context;
#else
#include <ucontext.h>
typedef ucontext_t simt_context;
#endif

/* `entry` never returns. The stack's end is aligned to 16 bytes. */
void simt_context_init(simt_context *context, char *stack, size_t bytes, void (*entry)(void));

void simt_context_switch(simt_context *from, const simt_context *to);

#endif
