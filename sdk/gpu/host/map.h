/* The elementwise operators of formulas/list.h. */
#ifndef GPU_HOST_MAP_H
#define GPU_HOST_MAP_H

#include "../formulas/table.h"
#include "plan.h"

/* What their dp_kernel.data points at. */
typedef struct gpu_formula {
    gpu_operator planner;
    uint32_t row;
} gpu_formula;

dp_status gpu_plan_formula(gpu_plan *plan);
dp_status gpu_run_formula(const dp_call *call);

#endif
