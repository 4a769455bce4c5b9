/* Writing a composition as a straight list of steps. After a step fails the rest do nothing, and
 * `status` is what the composition returns. */
#ifndef DP_OPS_COMPOSE_H
#define DP_OPS_COMPOSE_H

#include <devplug/plugin.h>

typedef struct dp_composer {
    const dp_call *call;
    dp_status status;
    uint32_t temporary_count;
    dp_tensor temporaries[16];
} dp_composer;

void dp_compose_call(dp_composer *steps, dp_op op, const dp_value *args, uint32_t count);

/* Queues `op` with the values that follow. */
#define COMPOSE(steps, op, ...)                                                                    \
    dp_compose_call(steps, op, (const dp_value[]){__VA_ARGS__},                                    \
                    DP_COUNT_OF(((const dp_value[]){__VA_ARGS__})))

/* The tensor in f32: itself if it is that already or is NULL, else a copy in scratch memory. */
dp_value dp_compose_widen(dp_composer *steps, const dp_tensor *tensor);

/* Rounds `wide` into `target`, unless it is `target`. */
void dp_compose_narrow(dp_composer *steps, dp_value wide, const dp_tensor *target);

#endif
