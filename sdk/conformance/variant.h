/* The ways in which one case is run: how its tensors lie in memory, and what is put into them. */
#ifndef DP_CONFORMANCE_VARIANT_H
#define DP_CONFORMANCE_VARIANT_H

#include "case.h"

/* Those before DP_VARIANT_BROADCAST have the same values, and so share the reference's result. */
typedef enum dp_variant {
    DP_VARIANT_PLAIN,
    DP_VARIANT_PADDED,     /* rows apart, each still aligned */
    DP_VARIANT_RAGGED,     /* rows one element apart */
    DP_VARIANT_STRIDED,    /* every second element */
    DP_VARIANT_TRANSPOSED, /* the last two axes swapped in memory */
    DP_VARIANT_REVERSED,   /* negative strides */
    DP_VARIANT_MISALIGNED, /* contiguous, at an odd element */
    DP_VARIANT_MIXED,      /* each tensor in its own one of the above */
    DP_VARIANT_IN_PLACE,   /* outputs over the first inputs that they may alias */
    DP_VARIANT_CROSSED,    /* or over the last */
    DP_VARIANT_PACKED,     /* constants through dp_tensor_pack */
    DP_VARIANT_BROADCAST,  /* inputs with a stride of 0 */
    DP_VARIANT_NAN,
    DP_VARIANT_INFINITY,
    DP_VARIANT_COUNT
} dp_variant;

const char *dp_variant_name(dp_variant variant);

/* Whether the variant tests anything about this case that the plain one does not. */
bool dp_variant_applies(const dp_case *test, dp_variant variant);

/* The first variant that has the same values as this one. */
static inline dp_variant dp_variant_values(dp_variant variant)
{
    return variant < DP_VARIANT_BROADCAST ? DP_VARIANT_PLAIN : variant;
}

/* Whether the variant changes the values of argument `index`. */
bool dp_variant_alters(const dp_case *test, dp_variant variant, uint32_t index);

/* The argument whose memory argument `index` lies in: itself, unless it is aliased. */
uint32_t dp_variant_owner(const dp_case *test, dp_variant variant, uint32_t index);

/* Sets the strides of `tensor`, which has the shape of argument `index`. Returns how many elements
 * past an aligned address its lowest one lies. */
int64_t dp_variant_place(const dp_case *test, dp_variant variant, uint64_t seed, uint32_t index,
                         dp_tensor *tensor);

#endif
