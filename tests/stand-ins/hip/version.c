/* What differs between ROCm 5.2, 6 and 7. The build defines ROCM. */
#include "front.h"

#undef hipGetDeviceProperties

const int front_rocm = ROCM;

/* hipDeviceProp_t in each layout, as far as its two texts. */
typedef struct {
    char name[256];
    char between[140];
    char gcnArchName[256];
    char rest[140];
} properties_of_5;

typedef struct {
    char name[256];
    char between[904];
    char gcnArchName[256];
    char rest[56];
} properties_of_6;

#if HIP_VERSION_MAJOR == 5
_Static_assert(sizeof(properties_of_5) == sizeof(hipDeviceProp_t), "as in the header");
#else
_Static_assert(sizeof(properties_of_6) == sizeof(hipDeviceProp_t), "as in the header");
#endif

/* The other fields are filled, so that reading a text at the wrong place shows. */
static hipError_t describe(void *whole, size_t bytes, char *target, int device)
{
    if (device < 0 || device >= front_chip()->count)
        return hipErrorInvalidDevice;
    memset(whole, '?', bytes);
    memcpy(whole, front_chip()->name, strlen(front_chip()->name) + 1);
    memcpy(target, front_target(), strnlen(front_target(), 255) + 1);
    return hipSuccess;
}

/* Later releases keep the old symbol, with the old layout. The headers have other types for both.
 */
STAND_IN_API hipError_t of_5(properties_of_5 *out, int device) __asm__("hipGetDeviceProperties");
hipError_t of_5(properties_of_5 *out, int device)
{
    FRONT_CALL(describe(out, sizeof *out, out->gcnArchName, device));
}

#if ROCM >= 6
STAND_IN_API hipError_t of_6(properties_of_6 *out,
                             int device) __asm__("hipGetDevicePropertiesR0600");
hipError_t of_6(properties_of_6 *out, int device)
{
    FRONT_CALL(describe(out, sizeof *out, out->gcnArchName, device));
}

hipError_t hipLaunchHostFunc(hipStream_t stream, hipHostFn_t fn, void *userData)
{
    FRONT_CALL(fn ? front_callback(stream, fn, userData) : hipErrorInvalidValue);
}
#endif
