/* dp_collective_calls on NCCL, or on a library with its interface. Streams are gpu_streams. */
#ifndef GPU_COLLECTIVES_H
#define GPU_COLLECTIVES_H

#include <devplug/collectives.h>

#include "nccl_library.h"

dp_status gpu_comm_make_id(void *context, void *id);
dp_status gpu_comm_create(void *context, const void *id, int32_t rank, int32_t ranks,
                          void **out_comm);
dp_status gpu_comm_run(void *context, void *comm, void *stream, const dp_collective *call);
dp_status gpu_comm_poll(void *context, void *comm, int32_t *out_busy);
dp_status gpu_comm_finish(void *context, void *comm);
void gpu_comm_destroy(void *context, void *comm, int32_t abort);

/* All of the table but `open`, which names the hardware and calls gpu_nccl_open. */
#define GPU_COLLECTIVES                                                                            \
    .size = sizeof(dp_collective_calls), .make_id = gpu_comm_make_id, .create = gpu_comm_create,   \
    .run = gpu_comm_run, .poll = gpu_comm_poll, .finish = gpu_comm_finish,                         \
    .destroy = gpu_comm_destroy

#endif
