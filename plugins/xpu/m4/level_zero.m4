# DP_FIND_LEVEL_ZERO
# Sets SPIRV_COMPILE, a command from OpenCL C to LLVM's bitcode, and SPIRV_TRANSLATE, from that to
# SPIR-V. Sets $xpu_missing to what is missing, if anything.
AC_DEFUN([DP_FIND_LEVEL_ZERO], [
AC_ARG_VAR([LLVM_SPIRV], [the translator from LLVM to SPIR-V])
AC_ARG_VAR([SPIRV_CLANG], [a clang of the same version as LLVM_SPIRV])
AC_PATH_PROGS([LLVM_SPIRV], [llvm-spirv-15 llvm-spirv-16 llvm-spirv-17 llvm-spirv-18 \
    llvm-spirv-19 llvm-spirv-20 llvm-spirv])
xpu_clang=clang$(AS_ECHO(["$LLVM_SPIRV"]) | sed 's/.*llvm-spirv//')
AC_PATH_PROG([SPIRV_CLANG], [$xpu_clang])
AC_CHECK_DECL([ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2], [xpu_missing=],
    [xpu_missing="Level Zero's headers are missing; install libze-dev or level-zero-devel"],
    [#include <level_zero/ze_api.h>])

# The driver optimises. LLVM's passes make code that the translator refuses or gets wrong.
SPIRV_COMPILE="$SPIRV_CLANG -c -x cl -cl-std=CL2.0 -target spir64-unknown-unknown -O2 -emit-llvm \
-Xclang -disable-llvm-passes -cl-fp32-correctly-rounded-divide-sqrt"
SPIRV_TRANSLATE="$LLVM_SPIRV --spirv-max-version=1.2 --spirv-ext=+SPV_INTEL_subgroups"

AC_MSG_CHECKING([whether clang compiles to SPIR-V])
echo 'kernel void f(global float *x) { *x = exp(*x); }' >conftest.cl
xpu_compiles=no
AS_IF([test -n "$SPIRV_CLANG" && test -n "$LLVM_SPIRV" &&
        AC_RUN_LOG([$SPIRV_COMPILE -o conftest.bc conftest.cl]) &&
        AC_RUN_LOG([$SPIRV_TRANSLATE -o conftest.spv conftest.bc])],
    [xpu_compiles=yes],
    [test -z "$xpu_missing"],
    [xpu_missing="nothing compiles to SPIR-V (see config.log); install clang-15 and llvm-spirv-15"])
rm -f conftest.cl conftest.bc conftest.spv
AC_MSG_RESULT([$xpu_compiles])
AC_SUBST([SPIRV_COMPILE])
AC_SUBST([SPIRV_TRANSLATE])
])
