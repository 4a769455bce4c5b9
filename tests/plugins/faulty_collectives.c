/* Mistakes in collectives, to show that `devctl test --collectives` finds them. Preloaded, it
 * stands in front of libdevplug's calls, and COLLECTIVE_FAULT names the mistake. */
#include <devplug/collectives.h>
#include <devplug/devplug.h>

#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

static bool is_chosen(const char *fault)
{
    const char *chosen = getenv("COLLECTIVE_FAULT");
    return chosen && strcmp(chosen, fault) == 0;
}

static void flip_last_bit(void *host_addressable)
{
    *(uint64_t *)host_addressable ^= 1;
}

static dp_status sound_all_reduce(dp_stream *stream, dp_comm *comm, void *target,
                                  const void *source, uint64_t count, dp_dtype dtype,
                                  dp_reduction reduction)
{
    __typeof__(dp_comm_all_reduce) *sound;
    *(void **)&sound = dlsym(RTLD_NEXT, "dp_comm_all_reduce");
    return sound(stream, comm, target, source, count, dtype, reduction);
}

/* Like a library that ignores the stream it is given, and blocks. */
static dp_status on_own_stream(dp_device *device, dp_comm *comm, void *target, const void *source,
                               uint64_t count, dp_dtype dtype, dp_reduction reduction)
{
    dp_stream *own = NULL;
    dp_status status = dp_stream_create(device, &own);
    if (status == DP_OK)
        status = sound_all_reduce(own, comm, target, source, count, dtype, reduction);
    return status == DP_OK ? dp_stream_destroy(own) : status;
}

dp_status dp_comm_all_reduce(dp_stream *stream, dp_comm *comm, void *target, const void *source,
                             uint64_t count, dp_dtype dtype, dp_reduction reduction)
{
    while (is_chosen("hang"))
        pause();
    if (is_chosen("crash") && raise(SIGSEGV) != 0)
        return DP_ERROR_SYSTEM;
    if (is_chosen("own-stream"))
        return on_own_stream(dp_stream_device(stream), comm, target, source, count, dtype,
                             reduction);
    if (is_chosen("unsigned") && dtype == DP_I8)
        dtype = DP_U8;
    if (is_chosen("sum-for-mean") && reduction == DP_REDUCE_MEAN)
        reduction = DP_REDUCE_SUM;
    if (is_chosen("whole-pairs"))
        count += count % 2;
    void *sums = is_chosen("source-as-scratch") ? (void *)source : target;
    const dp_status status = sound_all_reduce(stream, comm, sums, source, count, dtype, reduction);
    if (status == DP_OK && sums != target)
        return dp_copy_on_device(stream, target, sums, count * (uint64_t)dp_dtype_bytes(dtype));
    if (status == DP_OK && is_chosen("last-bit"))
        return dp_stream_callback(stream, flip_last_bit, target);
    return status;
}

/* devctl's ranks meet on `ref`, which has to stay sound. */
dp_status dp_comm_barrier(dp_stream *stream, dp_comm *comm)
{
    __typeof__(dp_comm_barrier) *sound;
    *(void **)&sound = dlsym(RTLD_NEXT, "dp_comm_barrier");
    const bool tested = strcmp(dp_device_id(dp_stream_device(stream)), "ref:0") != 0;
    return tested && is_chosen("no-barrier") ? DP_OK : sound(stream, comm);
}
