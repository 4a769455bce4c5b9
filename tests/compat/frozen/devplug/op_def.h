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
    DP_ARG_IN_PLACE = 1 << 2, /* a tensor that is read and written; never with DP_ARG_OUTPUT */
    /* An int or a float that may change with every call at no cost, such as a seed. Any value is
     * valid: `infer`, `accepts` and `prepare` may not look at it. */
    DP_ARG_VARIES = 1 << 3,
    /* A number of the call's dtype, which varies in that way. A float argument takes it as an int,
     * a float or a bool; an input takes it in place of a tensor of rank 0. Operators and kernels
     * get an int that the dtype holds if that is bool or an integer, and else a float, which is
     * rounded to f32 unless the dtype is f64. */
    DP_ARG_SCALAR = 1 << 4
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

enum {
    DP_CASE_LARGE = 1 << 0,     /* needs gigabytes: run only on request */
    DP_CASE_BENCHMARK = 1 << 1, /* for timing, not for comparing */
    DP_CASE_EXACT = 1 << 2      /* no step may round but the last: the tolerance is 0 */
};

/* A call to test or time, written as text so that tools can build it on any device. The text is a
 * list of items, separated by spaces and with none inside:
 *
 *     x=[5,1031]:normal(100,1) weight=f32[1031] eps=1e-5 mean
 *
 * An attribute is a number, true or false, a choice, a dtype or a list such as 2,2; one that is
 * the dtype of the call is left out. An input is a number or a shape, after its dtype if that is
 * not the call's. Outputs are inferred: name one to ask for it if it is optional, or to modify it.
 * Indices count a tensor's elements in row-major order.
 *
 *   :normal(mean,spread)  :uniform(low,high)   the default is normal(0,1)
 *   :integers(low,high)  :distinct(low,high)   both ends included
 *   :values(a,b,...)  :ramp(first,step)        values repeat until the tensor is full
 *   :edges                                     random bits, limits, and ties of narrower floats
 *   :put(begin,end,value)                      then overwrites those elements; up to four times
 *   :strides(a,b,...)  :offset(elements)       a layout that every variant of the case keeps
 *   :constant                                  is also tried after dp_tensor_pack
 *   :fixed                                     no variant puts in NaN or infinity, or broadcasts it
 *   :no_infinity                               no variant puts in infinity
 *   :expect(a,b,...)  :from(index)             an output's known values, repeating to its end
 *   :within(error)                             how near to them before rounding; by default 1e-5
 *
 *   @dtypes(f32,bf16)   only these dtypes of the call; `floats` and `integers` name several
 *   @fault(index)       or length, division, weight or grouping: the call reports that fault
 *   @rows(count)        stretches every tensor whose first axis is as long as the first argument's
 *                       to that many rows: its last row stays last, and the others repeat
 *
 * A benchmark case may put braces around whole numbers: x=i32[{64}]:integers(0,{255}) w=[{256},8].
 * For a small or slow device they are all halved, rounding down, as long as none becomes 0. Without
 * braces, a case whose inputs are all floats shrinks along the axes that @rows would stretch. */
typedef struct dp_op_case {
    uint32_t size;
    uint32_t flags; /* DP_CASE_* */
    const char *name;
    const char *text;
} dp_op_case;

enum {
    DP_OP_KEEPS_BITS = 1 << 0, /* it only moves elements, so even a NaN keeps its bits */
    DP_OP_UNORDERED = 1 << 1, /* it may add with atomics, so a repeat may differ in its last bits */
    DP_OP_PRIMITIVE = 1 << 2, /* one of the few from which the other built-in ones are composed */
    DP_OP_COMPOSITE = 1 << 3, /* it is meant to be composed, so no device needs a kernel for it */
    /* What its arguments mean is outside the ABI, and any release may change it. */
    DP_OP_EXPERIMENTAL = 1 << 4
};

/* The least work that a call needs. */
typedef struct dp_op_cost {
    uint32_t size;
    uint64_t bytes;      /* read from device memory and written to it */
    uint64_t operations; /* the multiplications and additions of matrix products */
} dp_op_cost;

/* Arrays of `args` and `cases` are walked by the `size` of their first element. */
typedef struct dp_op_def {
    uint32_t size;
    dp_op number; /* 0 in a vendor's definition */
    const char *name;
    const char *doc;
    uint32_t flags;          /* DP_OP_* */
    uint32_t dtype_arg;      /* the required input, or the dtype, that is "the dtype of the call" */
    const dp_dtype *dtypes;  /* what that dtype may be, ended by 0 */
    const dp_arg_def *args;  /* a later release only appends optional ones */
    const dp_op_case *cases; /* the first for each dtype is a small ordinary call */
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

    /* Optional; without it a kernel must give the reference's bits, except for which NaN. Says how
     * far a kernel's result for a call in `dtype` may be from the reference's before its one
     * rounding. `args` is a call that the reference has run without a fault, on host memory, with
     * f16 and bf16 widened to f32. For each tensor i that it wrote, bounds[i] is a tensor of that
     * shape, holding 0, to fill in: f64 for an f64 result, else f32. A bound that is not finite
     * counts as 0, and integers and bools must always be equal. */
    dp_status (*tolerance)(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds);

    /* Optional, for `devctl bench`. `cost` arrives with no operations and with the bytes of all
     * tensors, in-place ones twice, for this to correct. `args` is one of `cases`, in which only
     * inputs of i32 and i64 have data, in host memory. */
    void (*cost)(const dp_value *args, dp_op_cost *cost);
} dp_op_def;

static inline const dp_arg_def *dp_def_arg(const dp_op_def *def, uint32_t index)
{
    return (const dp_arg_def *)((const char *)def->args + (size_t)index * def->args->size);
}

/* The dtype of a call that has a value for each argument, or 0. Where `dtype_arg` is given as a
 * number, the first DP_ARG_SCALAR input that is a tensor stands in for it. */
static inline dp_dtype dp_def_dtype(const dp_op_def *def, const dp_value *args)
{
    const dp_value *source = &args[def->dtype_arg];
    if (source->kind == DP_VALUE_DTYPE)
        return (dp_dtype)source->as.integer;
    for (uint32_t i = 0; source->kind != DP_VALUE_TENSOR && i < def->arg_count; i++)
        if (dp_def_arg(def, i)->flags & DP_ARG_SCALAR)
            source = &args[i];
    return source->kind == DP_VALUE_TENSOR ? source->as.tensor->dtype : 0;
}

#ifdef __cplusplus
}
#endif

#endif
