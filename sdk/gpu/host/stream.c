#include "stream.h"

#include <stdlib.h>

dp_status gpu_stream_adopt(void *context, gpu_stream stream, void **out_stream)
{
    gpu_stream *copy = malloc(sizeof *copy);
    if (!copy) {
        if (stream.destroy)
            stream.destroy(context, stream.handle);
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a stream");
    }
    *copy = stream;
    *out_stream = copy;
    return DP_OK;
}

void gpu_stream_destroy(void *context, void *stream)
{
    gpu_stream *self = stream;
    if (self->destroy)
        self->destroy(context, self->handle);
    free(self);
}

dp_status gpu_stream_native(void *context, void *stream, void **out_native)
{
    (void)context;
    *out_native = gpu_stream_handle(stream);
    return DP_OK;
}
