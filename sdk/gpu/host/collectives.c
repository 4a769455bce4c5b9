/* The communicators do not block: a thread of the library connects and launches, and until `poll`
 * says that it is done, a call is not yet on its stream and the next would be refused. */
#include "collectives.h"

#include <stdlib.h>

#include "stream.h"

_Static_assert(sizeof(nccl_id) <= DP_COMM_ID_VENDOR_BYTES, "the id fits");

/* CU_STREAM_PER_THREAD and hipStreamPerThread. The library's thread would take it for its own. */
enum { PER_THREAD_STREAM = 2 };

typedef struct gpu_comm {
    nccl_comm handle;
    int32_t ranks;
} gpu_comm;

/* A call in the library's terms. What is not reduced goes as bytes. */
typedef struct request {
    const dp_collective *call;
    const gpu_comm *comm;
    nccl_stream stream;
    size_t width;
    nccl_type type;
    nccl_fold fold;
} request;

dp_status gpu_comm_make_id(void *context, void *id)
{
    const dp_status status = gpu_nccl.vendor->enter(context);
    if (status != DP_OK)
        return status;
    return gpu_nccl.vendor->leave(gpu_nccl_check(gpu_nccl.ncclGetUniqueId(id)));
}

static dp_status join(gpu_comm *self, const void *id, int32_t rank)
{
    nccl_config config = {.size = sizeof config,
                          .magic = NCCL_ABI_MAGIC,
                          .version = NCCL_ABI_VERSION,
                          .blocking = 0,
                          .unset = NCCL_ABI_UNSET};
    return gpu_nccl_check(gpu_nccl.ncclCommInitRankConfig(&self->handle, self->ranks,
                                                          *(const nccl_id *)id, rank, &config));
}

dp_status gpu_comm_create(void *context, const void *id, int32_t rank, int32_t ranks,
                          void **out_comm)
{
    gpu_comm *self = calloc(1, sizeof *self);
    if (!self)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a communicator");
    self->ranks = ranks;
    dp_status status = gpu_nccl.vendor->enter(context);
    if (status == DP_OK)
        status = gpu_nccl.vendor->leave(join(self, id, rank));
    if (status == DP_OK)
        *out_comm = self;
    else if (self->handle) /* the library's thread has failed already */
        gpu_comm_destroy(context, self, 1);
    else
        free(self);
    return status;
}

static dp_status choose_reduction(request *self)
{
    static const struct {
        dp_dtype dtype;
        nccl_type type;
    } types[] = {{DP_BOOL, NCCL_U8},   {DP_U8, NCCL_U8},   {DP_I8, NCCL_I8},
                 {DP_I32, NCCL_I32},   {DP_I64, NCCL_I64}, {DP_F16, NCCL_F16},
                 {DP_BF16, NCCL_BF16}, {DP_F32, NCCL_F32}, {DP_F64, NCCL_F64}};
    static const nccl_fold folds[] = {[DP_REDUCE_SUM] = NCCL_SUM,
                                      [DP_REDUCE_PRODUCT] = NCCL_PRODUCT,
                                      [DP_REDUCE_MIN] = NCCL_MIN,
                                      [DP_REDUCE_MAX] = NCCL_MAX,
                                      [DP_REDUCE_MEAN] = NCCL_MEAN};
    const dp_collective *call = self->call;
    if ((uint32_t)call->reduction >= DP_COUNT_OF(folds))
        return dp_fail(DP_ERROR_UNSUPPORTED, "this plugin knows no reduction %d", call->reduction);
    self->fold = folds[call->reduction];
    for (size_t i = 0; i < DP_COUNT_OF(types); i++) {
        self->type = types[i].type;
        if (types[i].dtype == call->dtype)
            return DP_OK;
    }
    return dp_fail(DP_ERROR_UNSUPPORTED, "%s cannot reduce %s", gpu_nccl.vendor->name,
                   dp_dtype_name(call->dtype));
}

/* Both ranks know that a block is empty, and leave it out. */
static nccl_result send_block(const request *self, uint64_t start, uint64_t count, int32_t to)
{
    if (count == 0)
        return NCCL_SUCCESS;
    return gpu_nccl.ncclSend((const char *)self->call->source + start * self->width,
                             count * self->width, NCCL_U8, to, self->comm->handle, self->stream);
}

static nccl_result receive_block(const request *self, uint64_t start, uint64_t count, int32_t from)
{
    if (count == 0)
        return NCCL_SUCCESS;
    return gpu_nccl.ncclRecv((char *)self->call->target + start * self->width, count * self->width,
                             NCCL_U8, from, self->comm->handle, self->stream);
}

static dp_status add_pair(const request *self)
{
    const dp_collective *call = self->call;
    const dp_status status = gpu_nccl_check(send_block(self, 0, call->source_count, call->to));
    if (status != DP_OK)
        return status;
    return gpu_nccl_check(receive_block(self, 0, call->target_count, call->from));
}

static dp_status add_all_pairs(const request *self)
{
    const dp_collective *call = self->call;
    uint64_t sent = 0;
    uint64_t received = 0;
    dp_status status = DP_OK;
    for (int32_t rank = 0; rank < self->comm->ranks && status == DP_OK; rank++) {
        status = gpu_nccl_check(send_block(self, sent, call->source_counts[rank], rank));
        if (status == DP_OK)
            status = gpu_nccl_check(receive_block(self, received, call->target_counts[rank], rank));
        sent += call->source_counts[rank];
        received += call->target_counts[rank];
    }
    return status;
}

/* A group is the thread's, so it is ended after a failure too. */
static dp_status queue_group(const request *self, dp_status (*add)(const request *))
{
    dp_status status = gpu_nccl_check(gpu_nccl.ncclGroupStart());
    if (status != DP_OK)
        return status;
    status = add(self);
    const nccl_result ended = gpu_nccl.ncclGroupEnd();
    return status == DP_OK ? gpu_nccl_check(ended) : status;
}

static dp_status queue(const request *self)
{
    const dp_collective *call = self->call;
    nccl_comm comm = self->comm->handle;
    const size_t bytes = call->source_count * self->width;
    switch (call->kind) {
    case DP_COLLECTIVE_ALL_REDUCE:
        return gpu_nccl_check(gpu_nccl.ncclAllReduce(call->source, call->target, call->target_count,
                                                     self->type, self->fold, comm, self->stream));
    case DP_COLLECTIVE_REDUCE_SCATTER:
        return gpu_nccl_check(gpu_nccl.ncclReduceScatter(call->source, call->target,
                                                         call->target_count, self->type, self->fold,
                                                         comm, self->stream));
    case DP_COLLECTIVE_ALL_GATHER:
        return gpu_nccl_check(
            gpu_nccl.ncclAllGather(call->source, call->target, bytes, NCCL_U8, comm, self->stream));
    case DP_COLLECTIVE_BROADCAST:
        return gpu_nccl_check(gpu_nccl.ncclBroadcast(call->source, call->target, bytes, NCCL_U8,
                                                     call->from, comm, self->stream));
    case DP_COLLECTIVE_ALL_TO_ALL:
        return queue_group(self, add_all_pairs);
    default:
        return queue_group(self, add_pair);
    }
}

dp_status gpu_comm_run(void *context, void *comm, void *stream, const dp_collective *call)
{
    request self = {.call = call,
                    .comm = comm,
                    .stream = gpu_stream_handle(stream),
                    .width = (size_t)dp_dtype_bytes(call->dtype)};
    dp_status status = DP_OK;
    if (call->kind > DP_COLLECTIVE_SEND_RECEIVE)
        status = dp_fail(DP_ERROR_UNSUPPORTED, "this plugin knows no collective %u", call->kind);
    else if (call->kind == DP_COLLECTIVE_ALL_REDUCE || call->kind == DP_COLLECTIVE_REDUCE_SCATTER)
        status = choose_reduction(&self);
    /* NCCL_CHECK_POINTERS would refuse an empty call's NULL. */
    if (status != DP_OK || (call->source_count == 0 && call->target_count == 0))
        return status;
    if ((uintptr_t)self.stream == PER_THREAD_STREAM)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                       "%s cannot run on the per-thread default stream; use another",
                       gpu_nccl.vendor->name);
    status = gpu_nccl.vendor->enter(context);
    return status == DP_OK ? gpu_nccl.vendor->leave(queue(&self)) : status;
}

dp_status gpu_comm_poll(void *context, void *comm, int32_t *out_busy)
{
    (void)context;
    const gpu_comm *self = comm;
    nccl_result state = NCCL_SUCCESS;
    const nccl_result result = gpu_nccl.ncclCommGetAsyncError(self->handle, &state);
    *out_busy = state == NCCL_IN_PROGRESS;
    return gpu_nccl_check(result == NCCL_SUCCESS ? state : result);
}

dp_status gpu_comm_finish(void *context, void *comm)
{
    const gpu_comm *self = comm;
    const dp_status status = gpu_nccl.vendor->enter(context);
    if (status != DP_OK)
        return status;
    return gpu_nccl.vendor->leave(gpu_nccl_check(gpu_nccl.ncclCommFinalize(self->handle)));
}

/* Either call frees the communicator, so it cannot be polled afterwards. The library's kernels and
 * threads must end even if the device cannot be entered. */
void gpu_comm_destroy(void *context, void *comm, int32_t abort)
{
    gpu_comm *self = comm;
    const gpu_nccl_vendor *vendor = gpu_nccl.vendor;
    dp_status status = vendor->enter(context);
    const nccl_result result =
        abort ? gpu_nccl.ncclCommAbort(self->handle) : gpu_nccl.ncclCommDestroy(self->handle);
    if (status == DP_OK)
        status = vendor->leave(DP_OK);
    if (result != NCCL_SUCCESS && result != NCCL_IN_PROGRESS)
        dp_log(DP_LOG_WARN, "%s: ending a communicator: %s", vendor->name,
               gpu_nccl.ncclGetErrorString(result));
    if (status != DP_OK && status != DP_ERROR_DEVICE_LOST)
        dp_log(DP_LOG_WARN, "%s: ending a communicator: the driver cannot switch devices",
               vendor->name);
    free(self);
}
