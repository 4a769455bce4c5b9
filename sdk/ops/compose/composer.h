/* Writing an operator as a formula of others. Each step queues one call and gives its result, in
 * scratch memory. After a step fails the rest do nothing and give values that are left out, so a
 * formula needs no checks: it ends with dp_compose_store, or returns `status`.
 *
 * A composition may use any operator that does not lead back to itself. They all end in those
 * marked DP_OP_PRIMITIVE. Unlike a definition it uses op_ids.h, so generate that first. */
#ifndef DP_OPS_COMPOSER_H
#define DP_OPS_COMPOSER_H

#include "../define.h"

enum { DP_COMPOSER_ROOM = 192 };

typedef struct dp_composer_mark {
    uint32_t tensors, blocks;
} dp_composer_mark;

typedef struct dp_composer {
    const dp_call *call;
    dp_status status;
    dp_composer_mark used;
    dp_tensor tensors[DP_COMPOSER_ROOM];
    struct dp_composer_block {
        void *data;
        uint64_t bytes;
    } blocks[DP_COMPOSER_ROOM]; /* those from `used.blocks` on are free to be used again */
} dp_composer;

/* The macros below work on the composer named `steps`. */
#define COMPOSER(of_call) (&(dp_composer){.call = (of_call)})

#define DP_VALUES(...)                                                                             \
    (const dp_value[]){__VA_ARGS__}, DP_COUNT_OF(((const dp_value[]){__VA_ARGS__}))

/* DO(ADD, x, y) queues that operator, with its first arguments, and gives its first output. */
#define DO(OP, ...) dp_compose_step(steps, DP_OP_##OP, DP_OP_OUTPUT_FIRST, DP_VALUES(__VA_ARGS__))
/* The same, giving the output of that name: DO_FOR(SORT, INDICES, x). */
#define DO_FOR(OP, OUTPUT, ...)                                                                    \
    dp_compose_step(steps, DP_OP_##OP, DP_##OP##_##OUTPUT, DP_VALUES(__VA_ARGS__))

/* The `axes` of a reduction. */
#define AXES(...)                                                                                  \
    dp_ints((const int64_t[]){__VA_ARGS__}, DP_COUNT_OF(((const int64_t[]){__VA_ARGS__})))
#define KEEPDIMS dp_bool(true)

enum { DP_OP_OUTPUT_FIRST = DP_MAX_ARGS };

/* Outputs that are not among `args` are made, if they are required or `wanted`. */
dp_value dp_compose_step(dp_composer *steps, dp_op op, uint32_t wanted, const dp_value *args,
                         uint32_t count);

const dp_op_def *dp_compose_definition(dp_op op);

/* Declines the call, for a reason that is a constant text. */
dp_value dp_compose_decline(dp_composer *steps, const char *reason);

/* A value for a view, which lasts as long as the steps' own results. */
dp_value dp_compose_keep(dp_composer *steps, dp_tensor view);

/* New memory, not filled in. */
dp_value dp_compose_empty(dp_composer *steps, dp_dtype dtype, int32_t rank, const int64_t *shape);

/* A loop gives up each round's values with `steps->used = mark`, so that the next reuses them. */
static inline dp_composer_mark dp_compose_mark(const dp_composer *steps)
{
    return steps->used;
}

/* One round of such a loop: `count` places of an axis. */
typedef struct dp_band {
    int64_t first, count;
    int64_t length, most;
    dp_composer_mark mark;
} dp_band;

/* Runs the statement that follows for `length` places, at most `most` at a time. */
#define FOR_EACH_BAND(name, length, most)                                                          \
    for (dp_band name = {0, 0, (length), (most), steps->used};                                     \
         dp_compose_next_band(steps, &(name));)

bool dp_compose_next_band(dp_composer *steps, dp_band *band);

/* How many rows of `width` elements a round may take, so that its scratch memory stays moderate. */
static inline int64_t dp_compose_band(int64_t width)
{
    const int64_t elements = INT64_C(1) << 24;
    return elements / dp_clamp_int(width, 1, elements);
}

/* The tensor of a value. After a failure it has rank 0. */
static inline dp_tensor dp_of(dp_value value)
{
    return value.kind == DP_VALUE_TENSOR ? *value.as.tensor : (dp_tensor){.dtype = DP_F32};
}

static inline bool dp_given(dp_value value)
{
    return value.kind != DP_VALUE_NONE;
}

/* The dtype in which a call in `dtype` computes. */
static inline dp_dtype dp_widened(dp_dtype dtype)
{
    return dp_dtype_is_float(dtype) && dtype != DP_F64 ? DP_F32 : dtype;
}

/* A tensor in `dtype`: itself, or a cast. Any other value is passed on. */
dp_value dp_compose_as(dp_composer *steps, dp_value value, dp_dtype dtype);

/* The call's argument `index`, in f32 if it is a tensor of 16 bits. */
dp_value dp_compose_input(dp_composer *steps, uint32_t index);

/* A tensor of one number. */
dp_value dp_compose_full(dp_composer *steps, dp_value number, dp_dtype dtype, int32_t rank,
                         const int64_t *shape);

/* The i64 numbers from 0 up to `count`. */
dp_value dp_compose_count(dp_composer *steps, int64_t count);

/* x and then y, along their last axis. */
dp_value dp_compose_join(dp_composer *steps, dp_value x, dp_value y);

/* For a choice of an `activation` attribute. */
dp_value dp_compose_activate(dp_composer *steps, int64_t activation, dp_value x);

/* Copies or rounds `value`, reshaped or broadcast, into `target`, unless that is left out. */
dp_status dp_compose_put(dp_composer *steps, dp_value value, dp_value target);

/* The same into argument `index`. An output may be an input, so store only when those are read. */
dp_status dp_compose_store(dp_composer *steps, dp_value value, uint32_t index);

/* Reports an index fault if any element of the bool tensor `wrong` is true. */
void dp_compose_fault_if(dp_composer *steps, dp_value wrong);

#endif
