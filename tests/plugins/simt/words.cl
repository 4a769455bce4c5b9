/* Uses every word of a dialect, whether or not a shared kernel does. It is only compiled. */
#include "../../../sdk/gpu/kernels/number.h"

#define EVERY_FUNCTION(x, y)                                                                       \
    (gpu_abs(x) + gpu_ceil(x) + gpu_copysign(x, y) + gpu_floor(x) + gpu_fma(x, y, x) +             \
     gpu_fmod(x, y) + gpu_max(x, y) + gpu_min(x, y) + gpu_rint(x) + gpu_sqrt(x) + gpu_trunc(x) +   \
     gpu_acos(x) + gpu_asin(x) + gpu_atan(x) + gpu_cos(x) + gpu_erf(x) + gpu_erfc(x) +             \
     gpu_exp(x) + gpu_expm1(x) + gpu_log(x) + gpu_log1p(x) + gpu_pow(x, y) + gpu_rsqrt(x) +        \
     gpu_sin(x) + gpu_tan(x) + gpu_tanh(x))

GPU_FUNCTION void floats(const gpu_map_args *args, GPU_SHARED float *shared, int form)
{
    const float x = read_as_float(args->x.dtype, args->x.address);
    const float y = gpu_quick_exp(x) + gpu_quick_exp2(x) + gpu_quick_log(x) + gpu_quick_tanh(x);
    write_float(args->out.dtype, args->out.address, EVERY_FUNCTION(x, y));
    gpu_atomic_add_f32(args->y.address, gpu_quick_divide(x, y));
}
GPU_ANY_ENTRY(floats, gpu_map_args, 1, 128)

#if GPU_HAS_F64
GPU_FUNCTION void doubles(const gpu_map_args *args, GPU_SHARED float *shared, int form)
{
    const double x = read_double(args->x.dtype, args->x.address);
    const double y = gpu_double_from_bits(gpu_bits_from_double(x) + gpu_thread());
    write_double(args->out.dtype, args->out.address, EVERY_FUNCTION(x, y));
}
GPU_ANY_ENTRY(doubles, gpu_map_args, 1, 128)
#endif

GPU_FUNCTION void integers(const gpu_map_args *args, GPU_SHARED float *shared, int form)
{
    GPU_SHARED uint32_t *counter = (GPU_SHARED uint32_t *)shared;
    const uint64_t at = args->out.address;
    uint64_t wide = gpu_atomic_cas64(at, gpu_atomic_add64(at, 1), gpu_block());
    uint32_t narrow = gpu_atomic_cas32(at, gpu_atomic_add32(at, 1), gpu_thread());
    *counter = narrow;
    gpu_barrier();
    narrow = gpu_shared_cas32(counter, gpu_shared_add32(counter, 1), narrow);
    narrow = gpu_shuffle(narrow, 3) + gpu_shuffle_xor(narrow, 1);
    gpu_fence();
    wide = gpu_multiply_high64(wide, at) + gpu_multiply_high32(narrow, narrow);
    write_integer(args->out.dtype, at, gpu_popcount(wide) + gpu_leading_zeros(wide | 1));
    gpu_write(args->y.address, gpu_read(at));
    gpu_write(args->x.address, gpu_read_once(at));
}
GPU_ANY_ENTRY(integers, gpu_map_args, 1, 64)
