/* Adding runs straight into their table. */
#include "kernels/sums.h"

typedef struct {
    dp_dtype dtype;
    uint64_t integer; /* alpha, for each kind of dtype */
    float single;
    double real;
} addition;

INLINE void add_element(int dtype, const void *factors, char *target, char *value)
{
    const addition how = *(const addition *)factors;
    switch (dtype) {
    case DP_U8:
        *(uint8_t *)target += (uint8_t)((uint32_t)how.integer * *(const uint8_t *)value);
        break;
    case DP_I16:
        *(uint16_t *)target += (uint16_t)((uint32_t)how.integer * *(const uint16_t *)value);
        break;
    case DP_I32:
        *(uint32_t *)target += (uint32_t)how.integer * *(const uint32_t *)value;
        break;
    case DP_I64:
        *(uint64_t *)target += how.integer * *(const uint64_t *)value;
        break;
    case DP_F64:
        *(double *)target += how.real * *(const double *)value;
        break;
    case DP_F32:
        *(float *)target += how.single * *(const float *)value;
        break;
    case DP_F16:
        *(float *)target += how.single * vfrom_f16((vshort){*(const uint16_t *)value})[0];
        break;
    default: {
        const uint32_t bits = (uint32_t) * (const uint16_t *)value << 16;
        float term;
        memcpy(&term, &bits, sizeof term);
        *(float *)target += how.single * term;
    }
    }
}

/* On copies, which cannot overlap, so that the compiler turns the loop into one vector. */
INLINE void add_vector(dp_dtype dtype, const addition *how, char *target, const char *values)
{
    const int64_t width = dp_dtype_bytes(dtype);
    union {
        char bytes[4 * LANES];
        uint16_t i16[2 * LANES];
        uint32_t i32[LANES];
        uint64_t i64[LANES / 2];
        double f64[LANES / 2];
    } sums, terms;
    if (dtype == DP_F32) {
        vstore(target, vload(target) + how->single * vload(values));
        return;
    }
    memcpy(&sums, target, sizeof sums);
    memcpy(&terms, values, sizeof terms);
    for (int64_t i = 0; i < (int64_t)sizeof sums / width; i++)
        add_element((int)dtype, how, sums.bytes + i * width, terms.bytes + i * width);
    memcpy(target, &sums, sizeof sums);
}

INLINE void add_runs_as(dp_dtype dtype, const cpu_runs *runs)
{
    const addition how = *(const addition *)runs->user;
    const cpu_lookup_axis run = runs->lookup->run;
    const int64_t width = dp_dtype_bytes(dtype), lanes = 4 * LANES / width;
    const bool dense =
        dtype != DP_F16 && dtype != DP_BF16 && run.table == width && run.values == width;
    char *const *tables = runs->tables, *const *values = runs->values;
    const int64_t count = runs->count;
    for (int64_t i = 0; run.length == 1 && i < count; i++)
        add_element((int)dtype, &how, tables[i], values[i]);
    for (int64_t i = 0; run.length > 1 && i < count; i++) {
        int64_t done = 0;
        __builtin_prefetch(tables[cpu_min(i + 4, count - 1)]);
        for (; dense && done + lanes <= run.length; done += lanes)
            add_vector(dtype, &how, tables[i] + done * width, values[i] + done * width);
        for (; done < run.length; done++)
            add_element((int)dtype, &how, tables[i] + done * run.table,
                        values[i] + done * run.values);
    }
}

/* Exactly one of `runs` and `line` is set. */
INLINE void add_as(dp_dtype dtype, const cpu_runs *runs, const cpu_line *line)
{
    if (runs) {
        add_runs_as(dtype, runs);
    } else {
        const addition how = *(const addition *)line->user;
        cpu_each_element(line, 0, add_element, (int)dtype, &how);
    }
}

INLINE void add(const addition *how, const cpu_runs *runs, const cpu_line *line)
{
    switch (how->dtype) {
    case DP_U8:
    case DP_I8:
        add_as(DP_U8, runs, line);
        break;
    case DP_I16:
        add_as(DP_I16, runs, line);
        break;
    case DP_I32:
        add_as(DP_I32, runs, line);
        break;
    case DP_I64:
        add_as(DP_I64, runs, line);
        break;
    case DP_F64:
        add_as(DP_F64, runs, line);
        break;
    case DP_F32:
        add_as(DP_F32, runs, line);
        break;
    case DP_F16:
        add_as(DP_F16, runs, line);
        break;
    default:
        add_as(DP_BF16, runs, line);
    }
}

static void add_runs(const cpu_runs *runs)
{
    add(runs->user, runs, NULL);
}

static void add_line(const cpu_line *line)
{
    add(line->user, NULL, line);
}

void PER_ISA(cpu_add_runs)(const cpu_lookup *lookup, dp_dtype dtype, const dp_value *alpha)
{
    addition how = {.dtype = dtype, .integer = (uint64_t)alpha->as.integer};
    how.real = alpha->kind == DP_VALUE_FLOAT ? alpha->as.real : (double)alpha->as.integer;
    how.single = (float)how.real;
    cpu_lookup_scatter(lookup, &(cpu_visitor){add_runs, add_line}, &how);
}
