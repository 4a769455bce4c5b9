/* The arguments of every random operator. The conformance suite knows one by the name `seed`. */
#ifndef DP_OPS_RANDOM_H
#define DP_OPS_RANDOM_H

#include "define.h"

#define SEED_ARG VARYING(DP_VALUE_INT, "seed", "Philox's key: any 64 bits")
#define OFFSET_ARG VARYING_INT_OPTION("offset", 0, "Philox's first counter: any 64 bits")

#endif
