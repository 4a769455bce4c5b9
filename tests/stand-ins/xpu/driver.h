/* A Level Zero driver on PoCL, for the loader to find by ZE_ENABLE_ALT_DRIVERS. Each file has one
 * kind of object, and fills the loader's tables of it. */
#ifndef STAND_IN_DRIVER_H
#define STAND_IN_DRIVER_H

#include <level_zero/ze_ddi.h>
#include <stdatomic.h>

#include "common/queue.h"
#include "common/rules.h"

enum {
    MOST_THREADS = 1024,
    MOST_SHARED_BYTES = 64 << 10,
    MOST_ARGS_BYTES = 2048,
    TICKS_PER_SECOND = 19200000,
    COPY_GROUP = 0, /* of queues */
    COMPUTE_GROUP = 1,
    QUEUES = 2, /* in each */
};

struct _ze_context_handle_t {
    atomic_int children;
};

/* The first member of whatever is made in a context. */
typedef struct driver_child {
    ze_context_handle_t context;
    atomic_int users; /* calls that may not overlap */
} driver_child;

void *driver_create(const char *kind, size_t bytes, ze_context_handle_t context);
void driver_destroy(const char *kind, void *child);
/* Checks a handle that no other thread may be using, and gives them the time to show. */
void *driver_alone(const char *kind, void *child);

/* Starts every call, and gives the error that ends it early. Releases go on after a loss. */
ze_result_t driver_enter(const char *function, bool is_release);
#define DRIVER_START(function, is_release)                                                         \
    do {                                                                                           \
        const ze_result_t early = driver_enter(#function, is_release);                             \
        if (early != ZE_RESULT_SUCCESS)                                                            \
            return early;                                                                          \
    } while (0)
#define DRIVER_CALL(function) DRIVER_START(function, false)
#define DRIVER_RELEASE(function) DRIVER_START(function, true)

/* `structure` starts with its type. */
void driver_expect(const void *structure, ze_structure_type_t type);
void driver_check_device(ze_device_handle_t device);
uint64_t driver_largest_allocation(void);
bool driver_relaxes_limits(void);
uint32_t driver_version(void);

/* The flag of an event that work in `context` is to signal, or wait for. */
atomic_bool *driver_event_to_signal(ze_event_handle_t event, ze_context_handle_t context);
atomic_bool *driver_event_to_await(ze_event_handle_t event, ze_context_handle_t context);

/* A launch, with the kernel's arguments as they are now. */
ze_result_t driver_launch_command(ze_kernel_handle_t kernel, ze_context_handle_t context,
                                  const ze_group_count_t *grid, stand_in_command **out_command);

/* Defines the function by which the loader asks for a table. */
#define DRIVER_TABLE(Name, name, ...)                                                              \
    ze_result_t zeGet##Name##ProcAddrTable(ze_api_version_t version,                               \
                                           ze_##name##_dditable_t *pDdiTable)                      \
    {                                                                                              \
        (void)version;                                                                             \
        *pDdiTable = (ze_##name##_dditable_t){__VA_ARGS__};                                        \
        return ZE_RESULT_SUCCESS;                                                                  \
    }

#endif
