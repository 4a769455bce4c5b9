/* The elementwise operators, whose formulas are those of the SDK's formulas/list.h. run.c turns any
 * strides into spans without gaps, and each dtype has a loop over a span for each formula. */
#ifndef CPU_MAP_H
#define CPU_MAP_H

#include "rows.h"

#include <formulas/forms.h>

/* A loop may take up to so many elements at once. */
enum { MAP_STEP = 32 };

typedef struct {
    char *data;
    dp_dtype dtype; /* f32 for a number beside 16-bit tensors */
    int64_t bytes;  /* of an element, or 0 if `data` holds MAP_STEP copies of the only one */
} map_operand;

typedef struct {
    map_operand out, in[3];
    int64_t count; /* elements, with room up to the next multiple of MAP_STEP */
    bool streamed;
} map_span;

/* Returns whether it divided an integer by zero. */
typedef bool map_loop(const map_span *span);

/* What dp_kernel.data points at. */
typedef struct {
    uint32_t row;
    map_loop *const *(*loops_of)(dp_dtype dtype); /* the loops of all rows */
} map_kernel;

dp_status cpu_run_formula(const dp_call *call);

#endif
