/* copy and cast. Casts among f32, f16 and bf16 are vectorised. */
#include "kernels/kernels.h"
#include "move.h"
#include "vector/access.h"

#include <devplug/numeric.h>

static bool has_vectors(dp_dtype dtype)
{
    return dtype == DP_F32 || dtype == DP_F16 || dtype == DP_BF16;
}

/* For a target narrower than f64. An integer too long for a double keeps a trace of the bits that
 * are dropped, or it would be rounded twice. */
static double widen_integer(int64_t value)
{
    const int64_t exact = INT64_C(1) << 53, dropped = 0x7ff;
    if (value > exact || value < -exact)
        value = (value | ((value & dropped) + dropped)) & ~dropped;
    return (double)value;
}

static void cast_rows(const cpu_rows *rows)
{
    const cpu_row out = rows->row[0], x = rows->row[1];
    if (has_vectors(out.dtype) && has_vectors(x.dtype)) {
        PER_ISA(cpu_convert_row)(&out, &x, rows->length);
        return;
    }
    for (int64_t i = 0; i < rows->length; i++) {
        const int64_t from = i * x.stride, to = i * out.stride;
        if (dp_dtype_is_float(x.dtype) || out.dtype == DP_F64)
            dp_store(out.dtype, out.data, to, dp_load(x.dtype, x.data, from));
        else if (dp_dtype_is_float(out.dtype))
            dp_store(out.dtype, out.data, to, widen_integer(dp_load_int(x.dtype, x.data, from)));
        else
            dp_store_int(out.dtype, out.data, to, dp_load_int(x.dtype, x.data, from));
    }
}

static dp_status run_cast(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, DP_CAST_X), *out = dp_call_tensor(call, DP_CAST_OUT);
    if (x->dtype == out->dtype)
        cpu_copy_tensor(out, x);
    else
        cpu_walk_elements(&(cpu_walk){.function = cast_rows, .operands = {out, x}, .outputs = 1});
    return DP_OK;
}

static dp_status run_copy(const dp_call *call)
{
    cpu_copy_tensor(dp_call_tensor(call, DP_COPY_OUT), dp_call_tensor(call, DP_COPY_X));
    return DP_OK;
}

const dp_kernel PER_ISA(cpu_cast_kernels)[] = {
    DP_KERNEL(COPY, .dtypes = cpu_all_dtypes, .run = run_copy),
    DP_KERNEL(CAST, .dtypes = cpu_all_dtypes, .run = run_cast),
    {0},
};
