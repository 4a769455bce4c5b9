/* Starting, the driver and contexts. */
#include "driver.h"

#include <sched.h>
#include <string.h>
#include <unistd.h>

static _Atomic pid_t started_in;

ze_result_t driver_enter(const char *function, bool is_release)
{
    if (started_in != getpid())
        return ZE_RESULT_ERROR_UNINITIALIZED;
    if (stand_in_is_lost() && !is_release)
        return ZE_RESULT_ERROR_DEVICE_LOST;
    return (ze_result_t)stand_in_injected(function);
}

void driver_expect(const void *structure, ze_structure_type_t type)
{
    if (!structure || *(const ze_structure_type_t *)structure != type)
        stand_in_forbid("a structure's stype is not %#x", (unsigned)type);
}

void *driver_create(const char *kind, size_t bytes, ze_context_handle_t context)
{
    driver_child *child = stand_in_create(kind, bytes);
    child->context = stand_in_check("context", context);
    context->children++;
    return child;
}

void driver_destroy(const char *kind, void *child)
{
    ((driver_child *)driver_alone(kind, child))->context->children--;
    stand_in_destroy(kind, child);
}

void *driver_alone(const char *kind, void *child)
{
    driver_child *self = stand_in_check(kind, child);
    if (self->users++ > 0)
        stand_in_forbid("two threads use one %s at once", kind);
    sched_yield();
    self->users--;
    return child;
}

uint32_t driver_version(void)
{
    return (uint32_t)stand_in_number("VERSION", 1);
}

bool driver_relaxes_limits(void)
{
    return stand_in_number("RELAXED", 0);
}

static ze_result_t start(ze_init_flags_t flags)
{
    if (flags == ZE_INIT_FLAG_VPU_ONLY)
        return ZE_RESULT_ERROR_UNINITIALIZED;
    started_in = getpid();
    return ZE_RESULT_SUCCESS;
}

static ze_result_t list_drivers(uint32_t *count, ze_driver_handle_t *drivers)
{
    static char driver;
    DRIVER_CALL(zeDriverGet);
    if (drivers && *count > 0)
        drivers[0] = (ze_driver_handle_t)&driver;
    *count = 1;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_api_version(ze_driver_handle_t driver, ze_api_version_t *version)
{
    (void)driver;
    DRIVER_CALL(zeDriverGetApiVersion);
    *version = (ze_api_version_t)ZE_MAKE_VERSION(1, stand_in_number("API_MINOR", 3));
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_properties(ze_driver_handle_t driver, ze_driver_properties_t *properties)
{
    (void)driver;
    DRIVER_CALL(zeDriverGetProperties);
    driver_expect(properties, ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES);
    properties->driverVersion = driver_version();
    return ZE_RESULT_SUCCESS;
}

static ze_result_t list_extensions(ze_driver_handle_t driver, uint32_t *count,
                                   ze_driver_extension_properties_t *extensions)
{
    static const ze_driver_extension_properties_t all[] = {
        {"ZE_extension_float_atomics", ZE_MAKE_VERSION(1, 0)},
        {ZE_RELAXED_ALLOCATION_LIMITS_EXP_NAME, ZE_MAKE_VERSION(1, 0)}};
    (void)driver;
    DRIVER_CALL(zeDriverGetExtensionProperties);
    const uint32_t offered = driver_relaxes_limits() ? 2 : 1;
    const bool asks_count = *count == 0;
    if (asks_count || *count > offered)
        *count = offered;
    if (extensions && !asks_count)
        memcpy(extensions, all, *count * sizeof *all);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t create_context(ze_driver_handle_t driver, const ze_context_desc_t *wish,
                                  ze_context_handle_t *out_context)
{
    (void)driver;
    DRIVER_CALL(zeContextCreate);
    driver_expect(wish, ZE_STRUCTURE_TYPE_CONTEXT_DESC);
    *out_context = stand_in_create("context", sizeof **out_context);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy_context(ze_context_handle_t context)
{
    DRIVER_RELEASE(zeContextDestroy);
    stand_in_check("context", context);
    if (context->children > 0)
        return ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE;
    stand_in_destroy("context", context);
    return ZE_RESULT_SUCCESS;
}

DRIVER_TABLE(Global, global, .pfnInit = start)
DRIVER_TABLE(Driver, driver, .pfnGet = list_drivers, .pfnGetApiVersion = get_api_version,
             .pfnGetProperties = get_properties, .pfnGetExtensionProperties = list_extensions)
DRIVER_TABLE(Context, context, .pfnCreate = create_context, .pfnDestroy = destroy_context)
