/* Turning matrices into the panels of product.h. */
#ifndef CPU_MATMUL_PANELS_H
#define CPU_MATMUL_PANELS_H

#include "matmul/product.h"
#include "vector/vector.h"

/* Packs b[k, n] into panels of b's dtype, padded with zeros, cpu_panel_bytes apart. */
void PER_ISA(cpu_pack_panels)(char *panels, const cpu_matrix *b);

#endif
