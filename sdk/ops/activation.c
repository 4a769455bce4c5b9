#include "activation.h"

#include <math.h>
#include <stddef.h>

static double identity(double x)
{
    return x;
}

static double relu(double x)
{
    return x < 0 ? 0 : x;
}

static double relu6(double x)
{
    return x > 6 ? 6 : relu(x);
}

double dp_sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

double dp_silu(double x)
{
    return x * dp_sigmoid(x);
}

double dp_gelu(double x)
{
    return x * erfc(-x * M_SQRT1_2) / 2;
}

/* (1 + tanh(t)) / 2 is sigmoid(2t), which does not cancel for negative t. */
double dp_gelu_tanh(double x)
{
    return x * dp_sigmoid(2 * sqrt(M_2_PI) * (x + 0.044715 * x * x * x));
}

const char *const dp_activation_names[] = {"identity", "relu", "relu6",     "sigmoid", "tanh",
                                           "silu",     "gelu", "gelu_tanh", NULL};

double dp_activate(int64_t choice, double x)
{
    static double (*const functions[])(double) = {identity, relu,    relu6,   dp_sigmoid,
                                                  tanh,     dp_silu, dp_gelu, dp_gelu_tanh};
    return functions[choice](x);
}
