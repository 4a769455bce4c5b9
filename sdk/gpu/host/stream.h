/* A stream that is just the driver's handle, made by the plugin or lent by the host program. */
#ifndef GPU_STREAM_H
#define GPU_STREAM_H

#include <devplug/plugin.h>

typedef struct gpu_stream {
    void *handle; /* NULL is the driver's default stream */
    /* NULL for a handle that was lent. */
    void (*destroy)(void *context, void *handle);
} gpu_stream;

/* Takes the handle over, also if it fails. */
dp_status gpu_stream_adopt(void *context, gpu_stream stream, void **out_stream);

/* For dp_plugin. */
void gpu_stream_destroy(void *context, void *stream);
dp_status gpu_stream_native(void *context, void *stream, void **out_native);

static inline void *gpu_stream_handle(const void *stream)
{
    return ((const gpu_stream *)stream)->handle;
}

/* devplug's priority within the range of a driver for which the smaller is the more urgent. */
static inline int gpu_stream_level(int32_t priority, int least, int greatest)
{
    return priority > -greatest ? greatest : priority < -least ? least : -priority;
}

#endif
