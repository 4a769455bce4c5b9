#include "layers.h"

/* Validation comes first, so that the trace never begins work that is then refused. */
const dpi_layer *const dpi_layers[DPI_MAX_LAYERS] = {&dpi_validate_layer, &dpi_trace_layer};
