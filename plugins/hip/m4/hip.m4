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

HIP_CPPFLAGS=-D__HIP_PLATFORM_AMD__
AS_IF([test -d "$hip_root/include/hip" && test "$hip_root" != /usr],
    [HIP_CPPFLAGS="$HIP_CPPFLAGS -isystem $hip_root/include"])
hip_saved_CPPFLAGS=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $HIP_CPPFLAGS"
AC_CHECK_HEADER([hip/hip_runtime_api.h], [hip_missing=],
    [hip_missing="HIP's headers are missing; install libamdhip64-dev or set ROCM_PATH"])
CPPFLAGS=$hip_saved_CPPFLAGS

# Version 4 is the one that every release of ROCm 5, 6 and 7 loads.
hip_flags="-x hip --cuda-device-only -nogpuinc -O3 -mcode-object-version=4"
for hip_architecture in $HIP_ARCHITECTURES; do
    hip_flags="$hip_flags --offload-arch=$hip_architecture"
done
AS_IF([test -n "$ROCM_DEVICE_LIB_PATH"],
    [hip_flags="$hip_flags --rocm-device-lib-path=$ROCM_DEVICE_LIB_PATH"],
    [test -d "$hip_root/amdgcn/bitcode"],
    [hip_flags="$hip_flags --rocm-device-lib-path=$hip_root/amdgcn/bitcode"])

# The newest clang may have come with another tool, and without its linker, so each is tried.
AC_MSG_CHECKING([for a clang that compiles for $HIP_ARCHITECTURES])
echo 'extern "C" __attribute__((global)) void f(__bf16 *x) { *x = (__bf16)1.5f; }' >conftest.hip
HIP_COMPILE=
for hip_name in ${HIP_CLANG:-amdclang clang-22 clang-21 clang-20 clang-19 clang}; do
    hip_clang=$(PATH=$hip_root/bin:$PATH; command -v "$hip_name") || continue
    AS_IF([AC_RUN_LOG([$hip_clang $hip_flags -o conftest.hsaco conftest.hip])],
        [HIP_CLANG=$hip_clang HIP_COMPILE="$hip_clang $hip_flags"; break])
done
rm -f conftest.hip conftest.hsaco
AS_IF([test -n "$HIP_COMPILE"], [AC_MSG_RESULT([$HIP_CLANG])], [AC_MSG_RESULT([no])])
AS_IF([test -z "$HIP_COMPILE$hip_missing"],
    [hip_missing="clang cannot build for $HIP_ARCHITECTURES (see config.log); install ROCm 6, or \
clang-19, clang-tools-19 and lld-19 and set ROCM_DEVICE_LIB_PATH"])
AC_SUBST([HIP_CPPFLAGS])
AC_SUBST([HIP_COMPILE])
])
