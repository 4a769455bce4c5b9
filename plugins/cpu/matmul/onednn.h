/* oneDNN, which is found at run time and loaded on first use, and its f32 and i8 products. */
#ifndef CPU_MATMUL_ONEDNN_H
#define CPU_MATMUL_ONEDNN_H

#include "matmul/product.h"

#include <limits.h>

typedef struct {
    char path[PATH_MAX]; /* empty if oneDNN is not to be used */
    char version[64];    /* or why there is none */
} cpu_onednn;

/* Looks for the file, as DEVPLUG_CPU_ONEDNN says, without loading it. */
dp_status cpu_onednn_find(bool wanted, cpu_onednn *out_library);

/* Any thread may call it. A library that does not load gets one warning and DP_ERROR_UNSUPPORTED.
 * `for_bytes` also gives that where its i8 products are not exact. */
dp_status cpu_onednn_load(const cpu_onednn *library, bool for_bytes);

/* These need the loaded library: one of its functions or NULL; and the limit on the calling
 * thread's OpenMP team, which returns the one before. */
void *cpu_onednn_function(const char *name);
int cpu_onednn_set_threads(int threads);

bool cpu_onednn_takes(const cpu_matrix *a, const cpu_matrix *b, const cpu_matrix *out);

/* out = a b, on the calling thread alone. Returns oneDNN's status, where 0 is success. */
int cpu_onednn_multiply(const cpu_matrix *a, const cpu_matrix *b, const cpu_matrix *out);

#endif
