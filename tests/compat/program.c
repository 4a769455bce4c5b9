/* A program that is built against the frozen headers, on a plugin that is too, and on today's. */
#include "workload.h"

#include <devplug/devplug.h>

#include <stdbool.h>
#include <stdio.h>

static bool does(const char *name, const char *peer_name, uint32_t wanted)
{
    const uint32_t did = workload_run(name, peer_name);
    printf("%s did 0x%x, and must do 0x%x\n", name, did, wanted);
    return (did & wanted) == wanted;
}

static bool lists_frozen(void)
{
    dp_plugin_list *list;
    if (dp_plugin_list_create(0, &list) != DP_OK)
        return false;
    const dp_plugin_info *info;
    uint32_t index = 0;
    while ((info = dp_plugin_list_at(list, index++)) && strcmp(info->name, "frozen") != 0)
        continue;
    const bool listed = info && info->status == DP_PLUGIN_NOT_PROBED && info->priority == -7 &&
                        strcmp(info->abi, "1.0") == 0;
    dp_plugin_list_destroy(list);
    return listed;
}

int main(void)
{
    if (dp_plugin_path_add(COMPAT_PLUGINS "/direct") != DP_OK ||
        dp_plugin_path_add(TEST_PLUGINS) != DP_OK || !lists_frozen()) {
        fprintf(stderr, "the frozen plugin is not listed as it is: %s\n", dp_last_error());
        return 1;
    }
    return !(does("frozen:0", "frozen:1", DID_ALL) && does("ref", "frozen", DID_KERNEL) &&
             does("cpu", "frozen", DID_KERNEL) && does("discrete:0", "discrete:1", DID_KERNEL));
}
