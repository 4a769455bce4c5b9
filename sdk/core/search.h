/* Finds every manifest on the search path. */
#ifndef DP_CORE_SEARCH_H
#define DP_CORE_SEARCH_H

#include "manifest.h"

typedef struct dpi_manifests {
    dpi_manifest *items; /* in search order, each file once */
    uint32_t count;
} dpi_manifests;

/* Reads the path afresh, and marks what is shadowed or disabled. */
dp_status dpi_search(dpi_manifests *out_manifests);
void dpi_manifests_release(dpi_manifests *manifests);
/* Warns that `chooser` leaves out the broken ones. */
void dpi_manifests_pass_over(const dpi_manifests *manifests, const char *chooser);

/* devplug/ beside the loaded library, or "" if that cannot be found. */
const char *dpi_own_folder(void);

#endif
