/* One plugin's manifest file. Reading it runs no plugin code. */
#ifndef DP_CORE_MANIFEST_H
#define DP_CORE_MANIFEST_H

#include "error.h"

#include <jansson.h>

#define DPI_NAME_BYTES 64

typedef struct dpi_manifest {
    int32_t status; /* DP_PLUGIN_NOT_PROBED if it can be used, else why not */
    char *reason;   /* NULL if it can be used */
    char *path;
    char *library;             /* absolute */
    char name[DPI_NAME_BYTES]; /* lower case; the file's own name if it cannot be read */
    char abi[32];
    const char *version; /* these three and `aliases` point into `document` */
    const char *vendor;
    const char *description;
    const json_t *aliases;
    json_t *document;
    int32_t priority;
    bool host;
} dpi_manifest;

/* A file that cannot be used is no failure: it gives a manifest with a status and a reason.
 * Release the manifest even after a failure. */
dp_status dpi_manifest_read(const char *path, dpi_manifest *out_manifest);
void dpi_manifest_release(dpi_manifest *manifest);

/* Gives the manifest a status, with the thread's error message as its reason. */
dp_status dpi_manifest_reject(dpi_manifest *manifest, int32_t status);

static inline bool dpi_manifest_usable(const dpi_manifest *manifest)
{
    return manifest->status == DP_PLUGIN_NOT_PROBED;
}

bool dpi_manifest_has_alias(const dpi_manifest *manifest, const char *name);

#endif
