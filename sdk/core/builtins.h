/* What the core is told about operators. It knows none by itself: sdk/ops defines this object. */
#ifndef DP_CORE_BUILTINS_H
#define DP_CORE_BUILTINS_H

#include <devplug/op_def.h>

typedef struct dp_builtin_ops {
    const dp_op_def *const *defs; /* defs[i]->number is i + 1 */
    uint32_t count;
    dp_op relayout; /* (x) -> out: the same values at other strides */
    dp_op convert;  /* (x; dtype) -> out: the same values in another dtype */
    dp_op fill;     /* (; value, shape, dtype) -> out: one value throughout */
} dp_builtin_ops;

extern const dp_builtin_ops dp_builtins;

#endif
