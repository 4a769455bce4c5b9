/* Events and their pools. */
#include "driver.h"

struct _ze_event_pool_handle_t {
    driver_child child;
    bool host_visible;
    uint32_t count;
    atomic_bool taken[];
};

struct _ze_event_handle_t {
    driver_child child;
    ze_event_pool_handle_t pool;
    uint32_t index;
    bool reaches_host;
    atomic_bool signalled;
};

static ze_result_t create_pool(ze_context_handle_t context, const ze_event_pool_desc_t *wish,
                               uint32_t count, ze_device_handle_t *devices,
                               ze_event_pool_handle_t *out_pool)
{
    DRIVER_CALL(zeEventPoolCreate);
    driver_expect(wish, ZE_STRUCTURE_TYPE_EVENT_POOL_DESC);
    for (uint32_t i = 0; i < count; i++)
        driver_check_device(devices[i]);
    ze_event_pool_handle_t pool =
        driver_create("event pool", sizeof *pool + wish->count * sizeof *pool->taken, context);
    pool->host_visible = wish->flags & ZE_EVENT_POOL_FLAG_HOST_VISIBLE;
    pool->count = wish->count;
    *out_pool = pool;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy_pool(ze_event_pool_handle_t pool)
{
    DRIVER_RELEASE(zeEventPoolDestroy);
    stand_in_check("event pool", pool);
    for (uint32_t i = 0; i < pool->count; i++)
        if (pool->taken[i])
            return ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE;
    driver_destroy("event pool", pool);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t create(ze_event_pool_handle_t pool, const ze_event_desc_t *wish,
                          ze_event_handle_t *out_event)
{
    DRIVER_CALL(zeEventCreate);
    driver_expect(wish, ZE_STRUCTURE_TYPE_EVENT_DESC);
    driver_alone("event pool", pool);
    if (wish->index >= pool->count || atomic_exchange(&pool->taken[wish->index], true))
        stand_in_forbid("place %u of an event pool is not free", wish->index);
    ze_event_handle_t event = driver_create("event", sizeof *event, pool->child.context);
    event->pool = pool;
    event->index = wish->index;
    event->reaches_host = pool->host_visible && wish->signal & ZE_EVENT_SCOPE_FLAG_HOST;
    *out_event = event;
    return ZE_RESULT_SUCCESS;
}

static void check_unused(ze_event_handle_t event, const char *action)
{
    if (stand_in_is_queued(stand_in_check("event", event), sizeof *event))
        stand_in_forbid("an event is %s while queued work names it", action);
}

static ze_result_t destroy(ze_event_handle_t event)
{
    DRIVER_RELEASE(zeEventDestroy);
    check_unused(event, "destroyed");
    event->pool->taken[event->index] = false;
    driver_destroy("event", event);
    return ZE_RESULT_SUCCESS;
}

static atomic_bool *flag_for_host(ze_event_handle_t event)
{
    if (!((ze_event_handle_t)stand_in_check("event", event))->reaches_host)
        stand_in_forbid("the host uses an event whose pool or scope hides work from it");
    return &event->signalled;
}

static ze_result_t signal_from_host(ze_event_handle_t event)
{
    DRIVER_CALL(zeEventHostSignal);
    stand_in_signal(flag_for_host(event));
    return ZE_RESULT_SUCCESS;
}

static ze_result_t reset(ze_event_handle_t event)
{
    DRIVER_CALL(zeEventHostReset);
    check_unused(event, "reset");
    *flag_for_host(event) = false;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t query(ze_event_handle_t event)
{
    DRIVER_CALL(zeEventQueryStatus);
    return *flag_for_host(event) ? ZE_RESULT_SUCCESS : ZE_RESULT_NOT_READY;
}

/* Any other timeout has passed at once. */
static ze_result_t synchronize(ze_event_handle_t event, uint64_t timeout)
{
    DRIVER_CALL(zeEventHostSynchronize);
    if (timeout == UINT64_MAX)
        stand_in_await(flag_for_host(event));
    return stand_in_is_lost()      ? ZE_RESULT_ERROR_DEVICE_LOST
           : *flag_for_host(event) ? ZE_RESULT_SUCCESS
                                   : ZE_RESULT_NOT_READY;
}

atomic_bool *driver_event_to_await(ze_event_handle_t event, ze_context_handle_t context)
{
    if (((driver_child *)stand_in_check("event", event))->context != context)
        stand_in_forbid("an event is used in another context");
    return &event->signalled;
}

atomic_bool *driver_event_to_signal(ze_event_handle_t event, ze_context_handle_t context)
{
    atomic_bool *flag = driver_event_to_await(event, context);
    if (*flag)
        stand_in_forbid("an event is to be signalled again without a reset");
    return flag;
}

DRIVER_TABLE(EventPool, event_pool, .pfnCreate = create_pool, .pfnDestroy = destroy_pool)
DRIVER_TABLE(Event, event, .pfnCreate = create, .pfnDestroy = destroy,
             .pfnHostSignal = signal_from_host, .pfnHostSynchronize = synchronize,
             .pfnQueryStatus = query, .pfnHostReset = reset)
