/* What runs the work behind the stand-in's HIP calls, once they are checked: cpu.c or cuda.c. */
#ifndef STAND_IN_BACKEND_H
#define STAND_IN_BACKEND_H

#pragma GCC visibility push(default)
#include <hip/hip_runtime_api.h>
#pragma GCC visibility pop
#include <stdbool.h>

#include <plugins/hip/metadata.h>

typedef struct backend_chip {
    int count;
    int lanes;
    int compute_units;
    size_t memory_bytes;
    const char *name;
} backend_chip;

hipError_t backend_start(backend_chip *out_chip);
/* Precedes the others in every call. */
hipError_t backend_enter(void);

hipError_t backend_alloc(size_t bytes, bool pinned, void **out_memory);
/* Waits for all work first. */
hipError_t backend_free(void *memory, size_t bytes, bool pinned);
hipError_t backend_available(size_t *out_bytes);
hipError_t backend_copy(void *stream, void *target, const void *source, size_t bytes);

hipError_t backend_stream_create(int priority, void **out_stream);
hipError_t backend_stream_destroy(void *stream);
hipError_t backend_stream_synchronize(void *stream);
hipError_t backend_callback(void *stream, void (*function)(void *), void *user);

hipError_t backend_event_create(bool timed, void **out_event);
hipError_t backend_event_destroy(void *handle);
hipError_t backend_event_record(void *handle, void *stream);
hipError_t backend_event_wait(void *handle, void *stream);
hipError_t backend_event_query(void *handle);
hipError_t backend_event_synchronize(void *handle);
hipError_t backend_event_elapsed(void *start, void *end, float *out_milliseconds);

/* Loads the twin of the code object in the file `image`: the same source, compiled for what this
 * backend runs on. That of the shared kernels' NAME.image is in `twins`, and any other's beside it.
 */
hipError_t backend_load(const char *image, const char *twins, void **out_module);
hipError_t backend_unload(void *module);
hipError_t backend_find(void *module, const char *name, void **out_function);
/* `args` lies as `facts` says. */
hipError_t backend_launch(void *stream, void *module, void *function, const hip_kernel_facts *facts,
                          const dp_launch *launch, const char *args, size_t args_bytes);

#endif
