#include "checks.h"

#include <inttypes.h>
#include <stdlib.h>

dp_status gpu_check_launch(const gpu_limits *limits, const dp_launch *launch)
{
    uint64_t threads = 1;
    for (int axis = 0; axis < 3; axis++) {
        if (launch->grid[axis] > limits->grid[axis])
            return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                           "the grid has %u blocks along %c; the GPU allows at most %u",
                           launch->grid[axis], 'x' + axis, limits->grid[axis]);
        if (launch->block[axis] > limits->block[axis])
            return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                           "a block has %u threads along %c; the GPU allows at most %u",
                           launch->block[axis], 'x' + axis, limits->block[axis]);
        threads *= launch->block[axis];
    }
    if (threads > limits->threads)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                       "a block has %" PRIu64 " threads; this kernel allows at most %u", threads,
                       limits->threads);
    if ((double)launch->grid[0] * launch->grid[1] * launch->grid[2] * (double)threads >= 0x1p63)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT, "the grid has 2^63 threads or more");
    if (launch->shared_bytes > limits->shared_bytes)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                       "%u bytes of shared memory are too many; a block of this kernel has at "
                       "most %u",
                       launch->shared_bytes, limits->shared_bytes);
    return DP_OK;
}

dp_status gpu_check_signature(const char *kernel, const gpu_parameters *parameters,
                              const dp_parameter *signature)
{
    if (parameters->count != signature->field_count)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT, "%s has %u parameters, but the signature has %u",
                       kernel, parameters->count, signature->field_count);
    for (uint32_t i = 0; i < parameters->count && i < DP_MAX_ARGS; i++)
        if (parameters->bytes[i] != signature->fields[i]->bytes)
            return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                           "parameter %u of %s has %" PRIu64
                           " bytes, but in the signature it has %u",
                           i + 1, kernel, parameters->bytes[i], signature->fields[i]->bytes);
    return DP_OK;
}

dp_status gpu_keep_function(dp_status status, const void *found, size_t bytes, void **out_function)
{
    if (status != DP_OK)
        return status;
    void *copy = malloc(bytes);
    if (!copy)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a function");
    *out_function = memcpy(copy, found, bytes);
    return DP_OK;
}

void gpu_release_function(void *context, void *function)
{
    (void)context;
    free(function);
}

void gpu_join_lines(char *log)
{
    for (size_t end = strlen(log); end > 0 && log[end - 1] == '\n'; end--)
        log[end - 1] = '\0';
    for (char *line_end = log; (line_end = strchr(line_end, '\n'));)
        *line_end = ' ';
}
