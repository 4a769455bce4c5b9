#include "context.h"

#ifdef SIMT_OWN_SWITCH

enum { SAVED_REGISTERS = 6 };

__asm__(".pushsection .text\n"
        ".globl simt_context_switch\n"
        ".hidden simt_context_switch\n"
        ".type simt_context_switch, @function\n"
        "simt_context_switch:\n"
        "    .irp name, rbp, rbx, r12, r13, r14, r15\n"
        "    push %\\name\n"
        "    .endr\n"
        "    mov %rsp, (%rdi)\n"
        "    mov (%rsi), %rsp\n"
        "    .irp name, r15, r14, r13, r12, rbx, rbp\n"
        "    pop %\\name\n"
        "    .endr\n"
        "    ret\n"
        ".size simt_context_switch, . - simt_context_switch\n"
        ".popsection\n");

/* Lays out what a switch pops, below the null return address of `entry`. */
void simt_context_init(simt_context *context, char *stack, size_t bytes, void (*entry)(void))
{
    void (**top)(void) = (void (**)(void))(stack + bytes);
    top[-1] = NULL;
    top[-2] = entry;
    context->stack_pointer = (void *)(top - 2 - SAVED_REGISTERS);
}

#else

void simt_context_init(simt_context *context, char *stack, size_t bytes, void (*entry)(void))
{
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = stack, .ss_size = bytes};
    context->uc_link = NULL;
    makecontext(context, entry, 0);
}

void simt_context_switch(simt_context *from, const simt_context *to)
{
    swapcontext(from, to);
}

#endif
