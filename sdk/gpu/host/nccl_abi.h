/* The part of NCCL's interface that the collectives use. RCCL has the same. It is declared here so
 * that a plugin builds without either's header. */
#ifndef GPU_NCCL_ABI_H
#define GPU_NCCL_ABI_H

#include <stddef.h>

typedef enum nccl_result {
    NCCL_SUCCESS = 0,
    NCCL_DRIVER_ERROR = 1,
    NCCL_SYSTEM_ERROR = 2,
    NCCL_INVALID_ARGUMENT = 4,
    NCCL_INVALID_USAGE = 5,
    NCCL_REMOTE_ERROR = 6,
    NCCL_IN_PROGRESS = 7,
} nccl_result;

typedef enum nccl_type {
    NCCL_I8 = 0,
    NCCL_U8 = 1,
    NCCL_I32 = 2,
    NCCL_I64 = 4,
    NCCL_F16 = 6,
    NCCL_F32 = 7,
    NCCL_F64 = 8,
    NCCL_BF16 = 9,
} nccl_type;

typedef enum nccl_fold {
    NCCL_SUM = 0,
    NCCL_PRODUCT = 1,
    NCCL_MAX = 2,
    NCCL_MIN = 3,
    NCCL_MEAN = 4,
} nccl_fold;

typedef struct nccl_id {
    char bytes[128];
} nccl_id;

/* The first layout, of NCCL 2.14. A later library gives the fields beyond `size` their defaults. */
typedef struct nccl_config {
    size_t size;
    unsigned magic;
    unsigned version;
    int blocking;
    int unset; /* the first layout's padding, which a later library reads as a field */
} nccl_config;

#define NCCL_ABI_MAGIC 0xcafebeefU
#define NCCL_ABI_VERSION 21400U
#define NCCL_ABI_UNSET (-2147483647 - 1)

typedef struct nccl_communicator *nccl_comm;
typedef void *nccl_stream;

/* X(result, name, parameters...). A source comes before its target. */
#define NCCL_FUNCTIONS(X)                                                                          \
    X(nccl_result, ncclGetVersion, int *)                                                          \
    X(const char *, ncclGetErrorString, nccl_result)                                               \
    X(const char *, ncclGetLastError, nccl_comm)                                                   \
    X(nccl_result, ncclGetUniqueId, nccl_id *)                                                     \
    X(nccl_result, ncclCommInitRankConfig, nccl_comm *, int, nccl_id, int, nccl_config *)          \
    X(nccl_result, ncclCommGetAsyncError, nccl_comm, nccl_result *)                                \
    X(nccl_result, ncclCommFinalize, nccl_comm)                                                    \
    X(nccl_result, ncclCommDestroy, nccl_comm)                                                     \
    X(nccl_result, ncclCommAbort, nccl_comm)                                                       \
    X(nccl_result, ncclGroupStart, void)                                                           \
    X(nccl_result, ncclGroupEnd, void)                                                             \
    X(nccl_result, ncclAllReduce, const void *, void *, size_t, nccl_type, nccl_fold, nccl_comm,   \
      nccl_stream)                                                                                 \
    X(nccl_result, ncclReduceScatter, const void *, void *, size_t, nccl_type, nccl_fold,          \
      nccl_comm, nccl_stream)                                                                      \
    X(nccl_result, ncclAllGather, const void *, void *, size_t, nccl_type, nccl_comm, nccl_stream) \
    X(nccl_result, ncclBroadcast, const void *, void *, size_t, nccl_type, int, nccl_comm,         \
      nccl_stream)                                                                                 \
    X(nccl_result, ncclSend, const void *, size_t, nccl_type, int, nccl_comm, nccl_stream)         \
    X(nccl_result, ncclRecv, void *, size_t, nccl_type, int, nccl_comm, nccl_stream)

#endif
