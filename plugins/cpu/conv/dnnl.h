/* What convolutions need of oneDNN's headers, without which the plugin builds. Version 2 has
 * structures that the caller holds and version 3 has handles, but both are passed as pointers. */
#ifndef CPU_CONV_DNNL_H
#define CPU_CONV_DNNL_H

#include <stddef.h>
#include <stdint.h>

enum { UNIMPLEMENTED = 3, CPU_ENGINE = 1, IN_ORDER = 1, USER_SCRATCH = 1, STRICT_MATH = 0 };
enum { TYPE_BF16 = 2, TYPE_F32 = 3, ANY_FORMAT = 1, INFERENCE = 96, DIRECT = 1 };
enum { QUERY_METHOD = 8, QUERY_ARGUMENT = 255, MAX_DIMS = 12 };
enum { ARG_X = 1, ARG_OUT = 17, ARG_WEIGHT = 33, ARG_SCRATCH = 80, ARG_GRADIENT = 128 };

/* More than the 696 and 5976 bytes of version 2.6's descriptions. */
enum { TENSOR_WORDS = 128, OPERATION_WORDS = 1024 };

typedef struct {
    int number;
    void *memory;
} cpu_dnnl_argument;

/* Strides, dilations less 1, and the padding before and after. */
#define GEOMETRY const int64_t *, const int64_t *, const int64_t *, const int64_t *

/* Each with the version that has it, or 0 for both, its result and its parameters. */
#define FUNCTIONS(X)                                                                               \
    X(0, int, engine_create, void **, int, size_t)                                                 \
    X(0, int, engine_destroy, void *)                                                              \
    X(0, int, stream_create, void **, void *, unsigned)                                            \
    X(0, int, stream_destroy, void *)                                                              \
    X(0, int, memory_create, void **, const void *, void *, void *)                                \
    X(0, int, memory_destroy, void *)                                                              \
    X(0, size_t, memory_desc_get_size, const void *)                                               \
    X(0, int, primitive_attr_create, void **)                                                      \
    X(0, int, primitive_attr_set_scratchpad_mode, void *, int)                                     \
    X(0, int, primitive_attr_set_fpmath_mode, void *, int)                                         \
    X(0, int, primitive_attr_destroy, void *)                                                      \
    X(0, int, primitive_desc_query, void *, int, int, void *)                                      \
    X(0, int, primitive_desc_destroy, void *)                                                      \
    X(0, int, primitive_create, void **, void *)                                                   \
    X(0, int, primitive_execute, void *, void *, int, const cpu_dnnl_argument *)                   \
    X(0, int, primitive_destroy, void *)                                                           \
    X(0, int, reorder_primitive_desc_create, void **, const void *, void *, const void *, void *,  \
      void *)                                                                                      \
    X(2, int, memory_desc_init_by_tag, void *, int, const int64_t *, int, int)                     \
    X(2, int, memory_desc_init_by_strides, void *, int, const int64_t *, int, const int64_t *)     \
    X(2, int, primitive_desc_create, void **, void *, void *, void *, void *)                      \
    X(2, int, dilated_convolution_forward_desc_init, void *, int, int, void *, void *, void *,     \
      void *, GEOMETRY)                                                                            \
    X(2, int, dilated_convolution_backward_data_desc_init, void *, int, void *, void *, void *,    \
      GEOMETRY)                                                                                    \
    X(2, int, dilated_convolution_backward_weights_desc_init, void *, int, void *, void *, void *, \
      void *, GEOMETRY)                                                                            \
    X(3, int, memory_desc_create_with_tag, void **, int, const int64_t *, int, int)                \
    X(3, int, memory_desc_create_with_strides, void **, int, const int64_t *, int,                 \
      const int64_t *)                                                                             \
    X(3, int, memory_desc_destroy, void *)                                                         \
    X(3, int, convolution_forward_primitive_desc_create, void **, void *, int, int, void *,        \
      void *, void *, void *, GEOMETRY, void *)                                                    \
    X(3, int, convolution_backward_data_primitive_desc_create, void **, void *, int, void *,       \
      void *, void *, GEOMETRY, void *, void *)                                                    \
    X(3, int, convolution_backward_weights_primitive_desc_create, void **, void *, int, void *,    \
      void *, void *, void *, GEOMETRY, void *, void *)

typedef struct {
    int version; /* 0 if a function is missing */
#define DECLARE(version, result, name, ...) result (*name)(__VA_ARGS__);
    FUNCTIONS(DECLARE)
} cpu_dnnl_functions;

#endif
