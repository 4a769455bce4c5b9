/* The activation functions, in double precision. All of them pass NaN on. */
#ifndef DP_OPS_ACTIVATION_H
#define DP_OPS_ACTIVATION_H

#include <stdint.h>

double dp_sigmoid(double x);
double dp_silu(double x);
double dp_gelu(double x);
double dp_gelu_tanh(double x);

/* The choices of an `activation` attribute, and the function that one of them stands for. */
extern const char *const dp_activation_names[];
double dp_activate(int64_t choice, double x);

#endif
