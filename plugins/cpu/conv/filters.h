/* A weight as the b of a product: for each group, the panels of a matrix with a column for each
 * filter and rows in the order of windows.h. They depend on nothing but the weight and `groups`. */
#ifndef CPU_CONV_FILTERS_H
#define CPU_CONV_FILTERS_H

#include "conv/conv.h"
#include "matmul/product.h"
#include "vector/vector.h"

static inline uint64_t cpu_filter_layout(const cpu_conv *conv)
{
    return LAYOUT_FILTER_PANELS | (uint64_t)conv->groups << 8;
}

static inline int64_t cpu_group_panels(const cpu_conv *conv)
{
    return cpu_divide_up(cpu_group_filters(conv), PANEL);
}

static inline int64_t cpu_filter_bytes(const cpu_conv *conv)
{
    return conv->groups * cpu_group_panels(conv) *
           cpu_panel_bytes(conv->weight.dtype, cpu_conv_depth(conv));
}

/* Whether the strided weight is such a matrix, of all groups' filters, which is then stored. */
bool PER_ISA(cpu_filter_matrix)(const cpu_conv *conv, cpu_matrix *out_matrix);

/* On all threads. `panels` has cpu_filter_bytes. */
dp_status PER_ISA(cpu_pack_filters)(const cpu_conv *conv, cpu_room *room, char *panels);

#endif
