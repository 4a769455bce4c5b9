/* Applies a function of vectors to the rows of an elementwise operator: row 0 is the output. */
#ifndef CPU_VECTOR_MAP_H
#define CPU_VECTOR_MAP_H

#include "vector/access.h"

typedef vfloat unary_function(vfloat x);
typedef vfloat binary_function(vfloat x, vfloat y);

/* Exactly one of the functions is set. */
INLINE void map_as(dp_dtype dense, unary_function *unary, binary_function *binary,
                   const cpu_rows *rows)
{
    const cpu_row out = rows->row[0], x = rows->row[1], y = rows->row[2];
    const int64_t length = rows->length;
    for (int64_t i = 0; i < length; i += LANES) {
        const vfloat first = load(dense, x, i, length);
        store(dense, out, i, length,
              unary ? unary(first) : binary(first, load(dense, y, i, length)));
    }
}

INLINE void map(unary_function *unary, binary_function *binary, const cpu_rows *rows)
{
    if (rows->dense == DP_F32)
        map_as(DP_F32, unary, binary, rows);
    else if (rows->dense == DP_F16)
        map_as(DP_F16, unary, binary, rows);
    else if (rows->dense == DP_BF16)
        map_as(DP_BF16, unary, binary, rows);
    else
        map_as(0, unary, binary, rows);
}

INLINE void map_unary(unary_function *function, const cpu_rows *rows)
{
    map(function, NULL, rows);
}

INLINE void map_binary(binary_function *function, const cpu_rows *rows)
{
    map(NULL, function, rows);
}

#endif
