/* What the plugins' `real_normal` for f32 shares. */
#ifndef FORMULAS_NORMAL_H
#define FORMULAS_NORMAL_H

/* The binary logarithm of the share of the normal distribution beyond x >= 0, as nine coefficients
 * with the highest power first. The share is within 2^-23. This is a weighted minimax fit up to
 * 6.5, which keeps falling from there. */
#define NORMAL_TAIL_FIT                                                                            \
    -9.51040554e-07f, 1.6828233e-05f, -8.16635536e-05f, -0.000377540289f, 0.0073560922f,           \
        -0.0526805458f, -0.459153751f, -1.1511111f, -0.999999891f

#endif
