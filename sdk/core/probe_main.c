/* devplug-probe MANIFEST all|first: opens the devices of one plugin, or those up to the first that
 * works, and reports on a descriptor of its own, so that nothing the plugin prints can be taken for
 * the answer. */
#include "device.h"
#include "probe.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* None: a trace would overwrite the caller's own. */
const dpi_layer *const dpi_layers[DPI_MAX_LAYERS];

static dpi_probe_answer answer;

static void note_failure(const dpi_manifest *manifest, dp_status status)
{
    const char *reason = dp_last_error();
    const size_t length = strlen(manifest->name);
    if (strncmp(reason, manifest->name, length) == 0 && strncmp(reason + length, ": ", 2) == 0)
        reason += length + 2;
    snprintf(answer.reason, sizeof answer.reason, "%s", reason);
    answer.status = status == DP_ERROR_NO_DEVICE ? DP_PLUGIN_NO_DEVICE : DP_PLUGIN_ERROR;
}

static void try_devices(const dpi_manifest *manifest, uint32_t wanted)
{
    int32_t count = 0;
    dp_status status = dpi_device_count(manifest, &count);
    if (status != DP_OK)
        note_failure(manifest, status);
    for (int32_t index = 0; index < count && answer.device_count < wanted; index++) {
        dp_device *device = NULL;
        status = dpi_device_open(manifest, index, &device);
        if (status != DP_OK) {
            note_failure(manifest, status);
            continue;
        }
        struct dpi_probed_device *found = &answer.devices[answer.device_count++];
        found->index = index;
        found->memory_bytes = device->properties.memory_bytes;
        snprintf(found->name, sizeof found->name, "%s", device->properties.name);
        dp_device_close(device);
    }
    if (answer.device_count > 0)
        answer.status = DP_PLUGIN_READY;
}

int main(int argc, char **argv)
{
    if (argc != 3 || fcntl(DPI_PROBE_DESCRIPTOR, F_SETFD, FD_CLOEXEC) != 0) {
        fputs(DPI_PROBE_PROGRAM " is started by libdevplug; use `devctl list`\n", stderr);
        return 2;
    }
    /* A plugin that hangs must not outlive a caller that is interrupted, nor a crash dump core. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});

    dpi_manifest manifest;
    if (dpi_manifest_read(argv[1], &manifest) == DP_OK && dpi_manifest_usable(&manifest))
        try_devices(&manifest, strcmp(argv[2], "first") == 0 ? 1 : DPI_PROBE_MAX_DEVICES);
    else
        note_failure(&manifest, DP_ERROR_PLUGIN);

    FILE *channel = fdopen(DPI_PROBE_DESCRIPTOR, "w");
    /* Not exit: the plugin's exit handlers might hang too. */
    _exit(channel && fwrite(&answer, sizeof answer, 1, channel) == 1 && !fclose(channel) ? 0 : 1);
}
