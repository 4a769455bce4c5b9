/* Immediate command lists. Commands with no barrier between them run backwards. */
#include "common/blocks.h"
#include "driver.h"

#define KIND "command list"

struct _ze_command_list_handle_t {
    driver_child child;
    bool computes;
    stand_in_queue *queue;
};

/* What an appended command is to signal and wait for. */
typedef struct links {
    ze_event_handle_t signal;
    uint32_t wait_count;
    ze_event_handle_t *waits;
} links;

typedef struct timestamp {
    stand_in_command command;
    uint64_t *target;
} timestamp;

static ze_result_t create(ze_context_handle_t context, ze_device_handle_t device,
                          const ze_command_queue_desc_t *wish, ze_command_list_handle_t *out_list)
{
    DRIVER_CALL(zeCommandListCreateImmediate);
    driver_expect(wish, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC);
    driver_check_device(device);
    const bool is_explicit = wish->flags & ZE_COMMAND_QUEUE_FLAG_EXPLICIT_ONLY;
    if (wish->ordinal > COMPUTE_GROUP || wish->index >= (is_explicit ? QUEUES : 1))
        return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    ze_command_list_handle_t list = driver_create(KIND, sizeof *list, context);
    list->computes = wish->ordinal == COMPUTE_GROUP;
    list->queue = stand_in_queue_create();
    *out_list = list;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy(ze_command_list_handle_t list)
{
    DRIVER_RELEASE(zeCommandListDestroy);
    stand_in_check(KIND, list);
    if (!stand_in_queue_is_idle(list->queue) && !stand_in_is_lost())
        stand_in_forbid("a command list is destroyed while it has work");
    stand_in_queue_destroy(list->queue);
    driver_destroy(KIND, list);
    return ZE_RESULT_SUCCESS;
}

static ze_context_handle_t context_of(ze_command_list_handle_t list)
{
    return ((driver_child *)driver_alone(KIND, list))->context;
}

static ze_result_t append(ze_command_list_handle_t list, stand_in_command *command, links events)
{
    ze_context_handle_t context = list->child.context;
    if (events.wait_count > 1)
        stand_in_forbid("the stand-in waits for one event at a time");
    if (events.wait_count)
        command->awaited = driver_event_to_await(events.waits[0], context);
    if (events.signal)
        command->signalled = driver_event_to_signal(events.signal, context);
    stand_in_queue_add(list->queue, command);
    if (stand_in_number("BLOCKING", 0))
        stand_in_queue_drain(list->queue);
    return ZE_RESULT_SUCCESS;
}

/* One that waits for events does not wait for earlier commands. */
static ze_result_t append_barrier(ze_command_list_handle_t list, ze_event_handle_t signal,
                                  uint32_t wait_count, ze_event_handle_t *waits)
{
    DRIVER_CALL(zeCommandListAppendBarrier);
    context_of(list);
    const stand_in_order order = wait_count ? STAND_IN_GATE : STAND_IN_BARRIER;
    return append(list, stand_in_command_create(sizeof(stand_in_command), order, NULL),
                  (links){signal, wait_count, waits});
}

/* Like Intel's driver, it takes any memory of the host's in a copy. */
static void check_reach(ze_context_handle_t context, const void *start, size_t bytes)
{
    const stand_in_block block = stand_in_block_find(start, bytes);
    if (block.start && !block.pinned && block.owner != context)
        stand_in_forbid("%p is memory of another context", start);
}

static ze_result_t append_copy(ze_command_list_handle_t list, void *target, const void *source,
                               size_t bytes, ze_event_handle_t signal, uint32_t wait_count,
                               ze_event_handle_t *waits)
{
    DRIVER_CALL(zeCommandListAppendMemoryCopy);
    ze_context_handle_t context = context_of(list);
    check_reach(context, target, bytes);
    check_reach(context, source, bytes);
    return append(list, stand_in_copy_create(STAND_IN_FREE, target, source, bytes),
                  (links){signal, wait_count, waits});
}

/* The bits beyond the valid ones are noise. */
static void write_clock(stand_in_command *command)
{
    const int64_t bits = stand_in_number("CLOCK_BITS", 36);
    const uint64_t ticks = (uint64_t)(stand_in_seconds() * TICKS_PER_SECOND);
    *((timestamp *)command)->target = bits < 64 ? ticks ^ ticks << bits : ticks;
}

static ze_result_t append_timestamp(ze_command_list_handle_t list, uint64_t *target,
                                    ze_event_handle_t signal, uint32_t wait_count,
                                    ze_event_handle_t *waits)
{
    DRIVER_CALL(zeCommandListAppendWriteGlobalTimestamp);
    if (stand_in_block_find(target, sizeof *target).owner != context_of(list) ||
        (uintptr_t)target % sizeof *target)
        stand_in_forbid("a timestamp's place is not aligned memory of the context");
    timestamp *self = stand_in_command_create(sizeof *self, STAND_IN_FREE, write_clock);
    self->target = target;
    return append(list, &self->command, (links){signal, wait_count, waits});
}

static ze_result_t append_launch(ze_command_list_handle_t list, ze_kernel_handle_t kernel,
                                 const ze_group_count_t *grid, ze_event_handle_t signal,
                                 uint32_t wait_count, ze_event_handle_t *waits)
{
    DRIVER_CALL(zeCommandListAppendLaunchKernel);
    ze_context_handle_t context = context_of(list);
    if (!list->computes)
        stand_in_forbid("a kernel is launched on a queue that only copies");
    stand_in_command *command = NULL;
    const ze_result_t result = driver_launch_command(kernel, context, grid, &command);
    return result == ZE_RESULT_SUCCESS ? append(list, command, (links){signal, wait_count, waits})
                                       : result;
}

DRIVER_TABLE(CommandList, command_list, .pfnCreateImmediate = create, .pfnDestroy = destroy,
             .pfnAppendBarrier = append_barrier, .pfnAppendMemoryCopy = append_copy,
             .pfnAppendWriteGlobalTimestamp = append_timestamp,
             .pfnAppendLaunchKernel = append_launch)
