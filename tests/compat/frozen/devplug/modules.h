/* Kernels of a user's own: loading a module and launching a function from it, on any device whose
 * plugin has the extension "dp.module.1". The first half is for frameworks, the second for vendors.
 */
#ifndef DEVPLUG_MODULES_H
#define DEVPLUG_MODULES_H

#include <devplug/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DP_MODULE_EXTENSION "dp.module.1"

/* A string: the file endings of the modules that the device loads, separated by commas. */
#define DP_PROPERTY_MODULE_FORMATS "module_formats"

struct dp_device;
struct dp_stream;
typedef struct dp_module dp_module;
typedef struct dp_function dp_function;

/* A module keeps its device alive. The image is copied. DP_ERROR_UNSUPPORTED if the device has no
 * modules. */
DP_API dp_status dp_module_load(struct dp_device *device, const void *image, uint64_t bytes,
                                dp_module **out_module);
DP_API dp_status dp_module_load_file(struct dp_device *device, const char *path,
                                     dp_module **out_module);
/* Waits for the streams that its functions were launched on; their errors stay on them. Refused
 * with DP_ERROR_UNSUPPORTED while the host program captures a graph on one of them. */
DP_API dp_status dp_module_destroy(dp_module *module);

/* A function of the module, which owns it. `signature` lists its parameters, laid out as C does:
 *
 *     "i64, f32, ptr, {f32, i32[2], {ptr, u8}}"
 *
 * The types are i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, ptr and structs in braces. Only a
 * struct's field may be an array. There are at most DP_MAX_ARGS, of 4096 bytes together. */
DP_API dp_status dp_module_function(dp_module *module, const char *name, const char *signature,
                                    dp_function **out_function);

typedef struct dp_launch {
    uint32_t size;
    uint32_t grid[3];      /* blocks; an extent of 0 launches nothing */
    uint32_t block[3];     /* threads in each block, at least 1 */
    uint32_t shared_bytes; /* for each block */
} dp_launch;

/* Enough blocks of `threads` for `count` threads, along x. A count beyond any grid gives a launch
 * that is refused. */
static inline dp_launch dp_launch_linear(uint64_t count, uint32_t threads)
{
    const uint64_t blocks = threads ? count / threads + (count % threads != 0) : 0;
    const dp_launch launch = {sizeof(dp_launch),
                              {blocks > INT32_MAX ? UINT32_MAX : (uint32_t)blocks, 1, 1},
                              {threads, 1, 1},
                              0};
    return launch;
}

/* Queues the function. Each argument is checked against the signature: dp_int, which must fit, or
 * dp_bool for an integer; dp_float or dp_int for a float; dp_pointer, or dp_tensor_value for its
 * data, for a ptr; and dp_bytes of the exact size for a struct. They are copied before this
 * returns. No extent of a grid exceeds INT32_MAX. */
DP_API dp_status dp_function_launch(struct dp_stream *stream, dp_function *function,
                                    const dp_launch *launch, const dp_value *args, uint32_t count);

/* On cpu a module is a shared object. Its function is called once for each block, across the
 * threads, with a pointer to this before the parameters of its signature, and loops over the
 * block's threads itself. */
typedef struct dp_block {
    uint32_t size;
    uint32_t index[3];
    uint32_t grid[3];
    uint32_t threads[3];
    void *shared; /* dp_launch.shared_bytes of the block's own, aligned to 64 */
} dp_block;

/* For vendors */

enum {
    DP_PARAMETER_INT = 0,
    DP_PARAMETER_UNSIGNED = 1,
    DP_PARAMETER_FLOAT = 2,
    DP_PARAMETER_POINTER = 3,
    DP_PARAMETER_STRUCT = 4
};

/* A parameter of a function, or a field of one. An array is so many fields. */
typedef struct dp_parameter {
    uint32_t size;
    uint32_t kind; /* DP_PARAMETER_* */
    uint32_t bytes;
    uint32_t alignment;
    uint32_t offset; /* within its struct; of a parameter, as if all were the fields of one */
    uint32_t field_count;
    const struct dp_parameter *const *fields;
} dp_parameter;

/* What get_extension gives for DP_MODULE_EXTENSION. All but `release` are required. */
typedef struct dp_module_calls {
    uint32_t size;
    /* `image` is followed by a NUL, and lasts until `unload`. `path` is its file, or NULL. */
    dp_status (*load)(void *context, const void *image, uint64_t bytes, const char *path,
                      void **out_module);
    /* Its functions are released, and none is queued. */
    dp_status (*unload)(void *context, void *module);
    /* The parameters are the fields of `signature`, which lasts until `release`. Fails with
     * DP_ERROR_NOT_FOUND for a wrong name, and refuses a wrong signature if it can tell. */
    dp_status (*find)(void *context, void *module, const char *name, const dp_parameter *signature,
                      void **out_function);
    void (*release)(void *context, void *function);
    /* values[i] points at parameter i, until this returns. No extent is 0. Several threads may
     * launch one function at once. */
    dp_status (*launch)(void *context, void *stream, void *function, const dp_launch *launch,
                        void **values);
} dp_module_calls;

#ifdef __cplusplus
}
#endif

#endif
