/* Opens a shared library, after the checks that the dynamic linker leaves out. */
#ifndef DP_CORE_LIBRARY_H
#define DP_CORE_LIBRARY_H

#include "error.h"

/* It stays loaded for good. */
dp_status dpi_library_open(const char *path, void **out_library);

#endif
