/* An input is a plugin's manifest. */
#include "target.h"

#include "core/manifest.h"

const char fuzz_name[] = "manifest";

bool fuzz_one(fuzz_input input)
{
    const char *path = fuzz_write("acme.json", input);
    dpi_manifest manifest;
    REQUIRE(dpi_manifest_read(path, &manifest) == DP_OK);
    const bool usable = dpi_manifest_usable(&manifest);
    if (usable) {
        REQUIRE(*manifest.name && !strpbrk(manifest.name, "/:. "));
        REQUIRE(manifest.library[0] == '/');
        REQUIRE(manifest.version && manifest.vendor && manifest.description);
        REQUIRE(!dpi_manifest_has_alias(&manifest, "auto"));
    } else {
        REQUIRE(strstr(manifest.reason, path));
    }
    dpi_manifest_release(&manifest);
    return usable;
}
