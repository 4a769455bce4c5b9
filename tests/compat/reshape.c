#include "reshape.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

dp_plugin original;

static const char *plugin_name;
static const dp_plugin *(*chosen_change)(dp_plugin *table);

struct criterion_test_params sizes_around(size_t ours)
{
    static uint32_t sizes[256];
    size_t count = 0;
    for (uint32_t size = 0; size <= ours + BEYOND; size += STEP)
        sizes[count++] = size;
    return cr_make_param_array(uint32_t, sizes, count);
}

void *guard_bytes(const void *items, size_t ours, size_t alignment, uint32_t count, uint32_t size)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t stride = size > sizeof size ? size : sizeof size;
    const size_t bytes = (count * stride + alignment - 1) / alignment * alignment;
    const size_t room = (bytes / page + 1) * page;
    char *map = mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert(map != MAP_FAILED && mprotect(map + room, page, PROT_NONE) == 0);
    memset(map, POISON, room);
    char *copy = map + room - bytes;
    for (size_t i = 0; i < count; i++) {
        memcpy(copy + i * stride, (const char *)items + i * ours, stride < ours ? stride : ours);
        memcpy(copy + i * stride, &size, sizeof size);
    }
    return copy;
}

static void *find_symbol(const char *path, const char *name)
{
    void *library = dlopen(path, RTLD_NOW);
    cr_assert(library, "%s", dlerror());
    void *symbol = dlsym(library, name);
    cr_assert(symbol, "%s", dlerror());
    return symbol;
}

static const dp_plugin *enter(const dp_host *host)
{
    static dp_plugin changed;
    const dp_plugin *(*entry)(const dp_host *) = NULL;
    *(void **)&entry =
        find_symbol(strcmp(plugin_name, "frozen") == 0 ? COMPAT_PLUGINS "/libfrozen.so"
                                                       : TEST_PLUGINS "/libdevplug-discrete.so",
                    "dp_plugin_entry");
    const dp_plugin *given = entry(host);
    memcpy(&original, given, given->size);
    original.size = sizeof original;
    changed = original;
    return chosen_change(&changed);
}

void reshape(const char *name, const dp_plugin *(*change)(dp_plugin *table))
{
    const dp_plugin *(**entry)(const dp_host *) =
        find_symbol(COMPAT_PLUGINS "/librelay.so", "relay_entry");
    *entry = enter;
    plugin_name = name;
    chosen_change = change;
    setenv("DEVPLUG_PATH", COMPAT_PLUGINS "/relayed", 1);
    /* The host route takes `ref`, which starts no threads. */
    setenv("DEVPLUG_DISABLE", strcmp(name, "frozen") == 0 ? "cpu" : "cpu,frozen", 1);
    setenv("DISCRETE_TRAITS", "graphs", 1);
    dp_log_set_level(DP_LOG_ERROR);
}

void expect_work(uint32_t wanted, const char *what, uint32_t size)
{
    char peer_name[32];
    snprintf(peer_name, sizeof peer_name, "%s:1", plugin_name);
    const uint32_t did = workload_run(plugin_name, peer_name);
    cr_assert_eq(did, wanted, "%s, %s at %u: it did 0x%x, not 0x%x", plugin_name, what, size, did,
                 wanted);
}

void expect_refusal(const char *reason, uint32_t size)
{
    dp_device *device = NULL;
    cr_assert_eq(dp_device_open(plugin_name, &device), DP_ERROR_PLUGIN, "at %u", size);
    cr_assert(strstr(dp_last_error(), reason), "at %u: %s", size, dp_last_error());
}
