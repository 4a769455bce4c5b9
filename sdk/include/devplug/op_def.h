/* How an operator is defined: its schema, shape rule, reference, composition and test cases.
 * Frameworks read these structs; a vendor fills them in to add an operator of their own. */
#ifndef DEVPLUG_OP_DEF_H
#define DEVPLUG_OP_DEF_H

#include <devplug/types.h>

#ifdef __cplusplus
extern "C" {
#endif

struct dp_call;

enum {
    DP_ARG_OUTPUT = 1 << 0,
    DP_ARG_OPTIONAL = 1 << 1,
    DP_ARG_IN_PLACE = 1 << 2 /* a tensor that is read and written; never with DP_ARG_OUTPUT */
};

typedef struct dp_arg_def {
    uint32_t size;
    uint32_t kind;  /* DP_VALUE_* */
    uint32_t flags; /* DP_ARG_* */
    /* Of an output: bit i lets it be the very same view as argument i. Otherwise a tensor that is
     * written shares no element with another argument. */
    uint32_t may_alias;
    const char *name;
    const char *doc;
    dp_value default_value;     /* what an optional attribute becomes when left out; may be none */
    const char *const *choices; /* of an int: the names of 0, 1 and so on, ended by NULL */
    const char *choice_set;     /* what their constants are called: "rope" gives DP_ROPE_HALF */
} dp_arg_def;

/* A call to test or time, written as text so that tools can build it on any device. */
typedef struct dp_op_case {
    uint32_t size;
    uint32_t flags;
    const char *name;
    const char *text;
} dp_op_case;

enum {
    DP_OP_MAY_FAULT = 1 << 0 /* its kernels may report bad data through the stream's status word */
};

/* Arrays of `args` and `cases` are walked by the `size` of their first element. */
typedef struct dp_op_def {
    uint32_t size;
    dp_op number; /* 0 in a vendor's definition */
    const char *name;
    const char *doc;
    uint32_t flags;          /* DP_OP_* */
    uint32_t dtype_arg;      /* the required tensor whose dtype is "the dtype of the call" */
    const dp_dtype *dtypes;  /* what that dtype may be, ended by 0 */
    const dp_arg_def *args;  /* a later release only appends optional ones */
    const dp_op_case *cases; /* the first is a small ordinary call that suits every dtype */
    uint32_t arg_count;
    uint32_t case_count;

    /* The shape rule. Checks inputs and attributes against each other, failing with dp_fail, and
     * sets dtype, rank and shape of outputs[i] for every output argument i, optional ones too.
     * Before it runs, kinds, choices and `dtypes` are checked and defaults filled in. It looks at
     * no address and at no output in `args`. */
    dp_status (*infer)(const dp_value *args, dp_tensor *outputs);

    /* Computes the result on host memory, at any strides, in double precision, rounding once. It
     * is the operator's kernel on the `ref` device. */
    dp_status (*reference)(const struct dp_call *call);

    /* Optional. Computes the result with dp_call_op and dp_call_scratch alone. The core also runs
     * it dry, with made-up addresses, to learn its route. DP_ERROR_UNSUPPORTED declines. */
    dp_status (*compose)(const struct dp_call *call);
} dp_op_def;

#ifdef __cplusplus
}
#endif

#endif
