/* A plugin whose table is whatever a test makes it. */
#include <devplug/plugin.h>

DP_API const dp_plugin *(*relay_entry)(const dp_host *host);

const dp_plugin *dp_plugin_entry(const dp_host *host)
{
    return relay_entry(host);
}
