/* program DEVICE: prints the square of 7, computed there. */
#include <devplug/ops.h>

#include <stdio.h>

int main(int argc, char **argv)
{
    dp_device *device = NULL;
    dp_stream *stream = NULL;
    dp_tensor x = dp_tensor_make(NULL, DP_F32, 0, NULL);
    float value = 7;
    if (argc != 2 || dp_device_open(argv[1], &device) || dp_stream_create(device, &stream) ||
        dp_memory_alloc(stream, sizeof value, &x.data) ||
        dp_copy_to_device(stream, x.data, &value, sizeof value) ||
        dp_op_multiply(stream, &x, &x, &x) ||
        dp_copy_to_host(stream, &value, x.data, sizeof value) || dp_stream_destroy(stream)) {
        fprintf(stderr, "%s\n", dp_last_error());
        return 1;
    }
    dp_device_close(device);
    printf("%g\n", value);
    return 0;
}
