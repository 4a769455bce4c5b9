/* The order in which a kernel takes a chain's elements: that of the output's memory, or row by row
 * if it reduces. */
#ifndef CHAIN_ORDER_H
#define CHAIN_ORDER_H

#include "program.h"

#include <stdlib.h>

typedef struct chain_order {
    dp_tensor extent;
    int32_t axes[DP_MAX_RANK]; /* of the extent, from the slowest to the quickest */
} chain_order;

static inline chain_order chain_order_of(const dp_value *args, const chain_program *program)
{
    const int64_t *strides = args[CHAIN_ARG_OUT].as.tensor->strides;
    chain_order order = {.extent = chain_extent(args, UINT32_MAX)};
    for (int32_t axis = 0; axis < order.extent.rank; axis++) {
        int32_t place = axis;
        for (; !program->reduction && place > 0 &&
               llabs(strides[order.axes[place - 1]]) < llabs(strides[axis]);
             place--)
            order.axes[place] = order.axes[place - 1];
        order.axes[place] = axis;
    }
    return order;
}

/* The tensor broadcast to the extent, with its axes in that order. */
static inline dp_tensor chain_view(const dp_tensor *tensor, const chain_order *order)
{
    dp_tensor view = {.data = tensor->data, .dtype = tensor->dtype, .rank = order->extent.rank};
    for (int32_t place = 0; place < view.rank; place++) {
        const int32_t axis = order->axes[place], own = axis - (view.rank - tensor->rank);
        view.shape[place] = order->extent.shape[axis];
        view.strides[place] = own < 0 || tensor->shape[own] == 1 ? 0 : tensor->strides[own];
    }
    return view;
}

#endif
