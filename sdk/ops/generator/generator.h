/* The printers of the files that are made from the operators' definitions. They write to stdout. */
#ifndef DP_OPS_GENERATOR_H
#define DP_OPS_GENERATOR_H

#include "../../core/builtins.h"

#include <stdbool.h>
#include <stdio.h>

#define EXPERIMENTAL_NOTE                                                                          \
    "Experimental: what its arguments mean is outside the ABI, and may change."
#define GENERATED_NOTE                                                                             \
    "Made from sdk/ops by `make -C sdk/ops generate`: change the definitions there."

void print_ids(void);
void print_calls(void);
void print_page(void);
void print_stubs(void);

typedef struct word {
    char text[96];
} word;

word upper(const char *name);

/* An attribute's default as a user would write it; empty if it has none. */
word default_text(const dp_arg_def *arg);

static inline bool is_optional(const dp_arg_def *arg)
{
    return (arg->flags & DP_ARG_OPTIONAL) != 0;
}

/* "rms_norm(x, weight?; eps=1e-06) -> out" */
void print_signature(const dp_op_def *def);

/* What a generated header starts and ends with. `guard` is the middle of its guard's name. */
void print_header_start(const char *purpose, const char *guard);
void print_header_end(void);

#endif
