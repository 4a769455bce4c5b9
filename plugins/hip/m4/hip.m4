# DP_FIND_HIP
# Sets HIP_CPPFLAGS, HIP_ARCHITECTURES and HIP_COMPILE, a command that makes a bundle of code
# objects for those chips. Sets $hip_missing to what is missing, if anything.
AC_DEFUN([DP_FIND_HIP], [
AC_ARG_VAR([ROCM_PATH], [ROCm's folder (default: /opt/rocm)])
AC_ARG_VAR([ROCM_DEVICE_LIB_PATH], [the folder of ROCm's ocml.bc])
AC_ARG_VAR([HIP_CLANG], [a clang, 19 or later, that compiles for AMD's GPUs])
AC_ARG_VAR([HIP_ARCHITECTURES], [the AMD GPUs to build for (default: "gfx90a gfx942 gfx1100")])
: "${HIP_ARCHITECTURES:=gfx90a gfx942 gfx1100}"
hip_root=${ROCM_PATH:-/opt/rocm}
AC_PATH_PROGS([HIP_CLANG], [amdclang clang-22 clang-21 clang-20 clang-19 clang], [],
    [$hip_root/bin:$PATH])

HIP_CPPFLAGS=-D__HIP_PLATFORM_AMD__
AS_IF([test -d "$hip_root/include/hip" && test "$hip_root" != /usr],
    [HIP_CPPFLAGS="$HIP_CPPFLAGS -isystem $hip_root/include"])
hip_saved_CPPFLAGS=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $HIP_CPPFLAGS"
AC_CHECK_HEADER([hip/hip_runtime_api.h], [hip_missing=],
    [hip_missing="HIP's headers are missing; install libamdhip64-dev or set ROCM_PATH"])
CPPFLAGS=$hip_saved_CPPFLAGS

# Version 4 is the one that every release of ROCm 5, 6 and 7 loads.
HIP_COMPILE="$HIP_CLANG -x hip --cuda-device-only -nogpuinc -O3 -mcode-object-version=4"
for hip_architecture in $HIP_ARCHITECTURES; do
    HIP_COMPILE="$HIP_COMPILE --offload-arch=$hip_architecture"
done
AS_IF([test -n "$ROCM_DEVICE_LIB_PATH"],
    [HIP_COMPILE="$HIP_COMPILE --rocm-device-lib-path=$ROCM_DEVICE_LIB_PATH"],
    [test -d "$hip_root/amdgcn/bitcode"],
    [HIP_COMPILE="$HIP_COMPILE --rocm-device-lib-path=$hip_root/amdgcn/bitcode"])

AC_MSG_CHECKING([whether clang compiles for $HIP_ARCHITECTURES])
echo 'extern "C" __attribute__((global)) void f(__bf16 *x) { *x = (__bf16)1.5f; }' >conftest.hip
hip_compiles=no
AS_IF([test -n "$HIP_CLANG" && AC_RUN_LOG([$HIP_COMPILE -o conftest.hsaco conftest.hip])],
    [hip_compiles=yes],
    [test -z "$hip_missing"],
    [hip_missing="clang cannot build for $HIP_ARCHITECTURES (see config.log); install ROCm 6, or \
clang-19, clang-tools-19 and lld-19 and set ROCM_DEVICE_LIB_PATH"])
rm -f conftest.hip conftest.hsaco
AC_MSG_RESULT([$hip_compiles])
AC_SUBST([HIP_CPPFLAGS])
AC_SUBST([HIP_COMPILE])
])
