/* Tries plugins in helper processes, so that one that crashes or hangs harms nobody. */
#ifndef DP_CORE_PROBE_H
#define DP_CORE_PROBE_H

#include "search.h"

#define DPI_PROBE_PROGRAM "devplug-probe"
#define DPI_PROBE_DESCRIPTOR 3
#define DPI_PROBE_MAX_DEVICES 256
#define DPI_PROBE_SECONDS 10 /* where the caller has no say */

/* What the helper writes to its descriptor, whole. It is installed with the library, so this is no
 * public format. */
typedef struct dpi_probe_answer {
    int32_t status; /* DP_PLUGIN_READY, DP_PLUGIN_NO_DEVICE or DP_PLUGIN_ERROR */
    uint32_t device_count;
    char reason[DPI_TEXT_BYTES];
    struct dpi_probed_device {
        uint64_t memory_bytes;
        int32_t index;
        char name[132];
    } devices[DPI_PROBE_MAX_DEVICES];
} dpi_probe_answer;

typedef struct dpi_probe {
    const dpi_manifest *manifest;
    dpi_probe_answer *answer; /* freed by dpi_probe_release */
} dpi_probe;

/* Fills in the answers; a helper's crash or silence becomes one too. With `until_first_ready`, it
 * returns once the first plugin that is ready is known: an answer has one device at most, and later
 * answers may be NULL. */
dp_status dpi_probe_all(dpi_probe *probes, uint32_t count, double seconds, bool until_first_ready);

/* A probe for each usable manifest, the highest priority first; NULL without memory. */
dpi_probe *dpi_probe_rank(const dpi_manifests *manifests, uint32_t *out_count);
/* Logs why `chooser` leaves out a plugin that is not ready. */
void dpi_probe_pass_over(const dpi_probe *probe, const char *chooser);
/* Frees the array with its answers. */
void dpi_probe_release(dpi_probe *probes, uint32_t count);

#endif
