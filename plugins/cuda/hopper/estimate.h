/* A model of a product's time, by which tilings are ranked. */
#ifndef CUDA_HOPPER_ESTIMATE_H
#define CUDA_HOPPER_ESTIMATE_H

#include "tiling.h"

/* In cycles, without what all tilings share. */
double hopper_estimate(const hopper_problem *of, const hopper_tiling *tiling);

#endif
