/* The parameters of a module's function: read from text, and filled from a caller's values. */
#ifndef DP_CORE_SIGNATURE_H
#define DP_CORE_SIGNATURE_H

#include "error.h"

#include <devplug/modules.h>

enum { DPI_MAX_PARAMETER_BYTES = 4096 };

/* A struct whose fields are the parameters. */
dp_status dpi_signature_parse(const char *text, dp_parameter **out_signature);
void dpi_signature_free(dp_parameter *signature);

/* Writes the arguments into `buffer`, which is aligned to 8, and points values[i] at each. */
dp_status dpi_signature_fill(const dp_parameter *signature, const dp_value *args, uint32_t count,
                             char *buffer, void **values);

#endif
