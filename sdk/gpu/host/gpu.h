/* What a GPU plugin gives the shared kernels, and what it gets: a kernel table for every operator.
 * The plugin compiles kernels/NAME.cl with its own dialect.h into the module NAME, and implements
 * gpu_driver on its vendor's library. Functions fail with dp_fail. */
#ifndef GPU_GPU_H
#define GPU_GPU_H

#include <stdio.h>

#include <devplug/plugin.h>

#include <kernels/args.h>

typedef struct gpu_device gpu_device;

typedef struct gpu_function {
    void *handle;
    uint32_t flags; /* the plugin's own */
} gpu_function;

typedef struct gpu_matrix {
    int64_t row_stride; /* in elements */
    int64_t column_stride;
    int64_t batch_stride;
    uint32_t alignment; /* in bytes, of the first element; at most 256 */
} gpu_matrix;

/* out[m,n] = a[m,k] b[k,n] for each of `batch` matrices, summed in f32, rounded once. For i8
 * the result is the exact i32, and k is so small that no sum overflows. */
typedef struct gpu_product {
    int64_t batch, m, n, k;
    dp_dtype dtype;     /* of a and b */
    dp_dtype out_dtype; /* `dtype` or f32; i32 for i8 */
    gpu_matrix a, b, out;
} gpu_product;

typedef struct gpu_product_data {
    const void *a, *b;
    void *out, *workspace;
} gpu_product_data;

typedef struct gpu_driver {
    /* Called when a call is planned, from any thread. The function lasts until the device closes.
     * DP_ERROR_UNSUPPORTED if the plugin has no code for this chip. */
    dp_status (*find)(gpu_device *device, const char *module, const char *name,
                      gpu_function *out_function);
    /* Queues `blocks` blocks of GPU_BLOCK threads. The kernel's one parameter is a copy of `args`.
     */
    dp_status (*launch)(gpu_device *device, void *stream, const gpu_function *function,
                        uint32_t blocks, void *args, uint32_t args_bytes);

    /* The vendor's library for large matrix products: all three, or none. Where it is absent or
     * cannot do a product, `product_prepare` succeeds and leaves *out_plan NULL. */
    dp_status (*product_prepare)(gpu_device *device, const gpu_product *product, void **out_plan,
                                 uint64_t *out_workspace_bytes);
    dp_status (*product_run)(gpu_device *device, void *stream, void *plan,
                             const gpu_product_data *data);
    void (*product_release)(void *plan);

    /* Only for a plugin that takes its events from events.h. */
    const struct gpu_event_calls *events;
} gpu_driver;

/* The first member of the plugin's context. */
struct gpu_device {
    const gpu_driver *driver;
    int compute_units;
    int has_f64; /* the modules were compiled with GPU_HAS_F64 */
};

/* The answer to dp_plugin.device_kernels. */
void gpu_kernels(const dp_kernel **out_kernels, uint32_t *out_count);

static inline void gpu_set_version(dp_properties *properties, const char *name, int major,
                                   int minor)
{
    char text[32];
    snprintf(text, sizeof text, "%d.%d", major, minor);
    dp_set_property(properties, name, dp_string(text));
}

#endif
