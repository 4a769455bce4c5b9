#ifndef DP_LAYERS_H
#define DP_LAYERS_H

#include "core/layer.h"

extern const dpi_layer dpi_validate_layer; /* DEVPLUG_VALIDATE */
extern const dpi_layer dpi_trace_layer;    /* DEVPLUG_TRACE */

#endif
