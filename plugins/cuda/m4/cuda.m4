# DP_FIND_CUDA
# Sets NVCC, CUDA_CPPFLAGS and CUDA_ARCHITECTURES, and $cuda_missing to what is missing, if anything.
AC_DEFUN([DP_FIND_CUDA], [
AC_ARG_VAR([CUDA_HOME], [the CUDA toolkit's folder])
AC_ARG_VAR([NVCC], [the CUDA compiler])
AC_ARG_VAR([NVCCFLAGS], [more flags for the CUDA compiler])
AC_ARG_VAR([CUDA_ARCHITECTURES],
    [the GPUs to build for, with PTX for the first (default: "80 90a 100")])
: "${CUDA_ARCHITECTURES:=80 90a 100}"
AC_PATH_PROG([NVCC], [nvcc], [], [${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin])
cuda_missing=
AS_IF([test -z "$NVCC" || ! "$NVCC" --version >/dev/null 2>&1],
    [cuda_missing="nvcc is missing; install the CUDA toolkit or set CUDA_HOME"],
    [! "$NVCC" --list-gpu-code | grep -qx sm_100],
    [cuda_missing="$NVCC cannot build for sm_100; install CUDA 12.8 or later"],
    [cuda_include="$(dirname "$(dirname "$NVCC")")/include"
     AS_IF([test "$cuda_include" != /usr/include], [CUDA_CPPFLAGS="-isystem $cuda_include"])
     cuda_saved_CPPFLAGS=$CPPFLAGS
     CPPFLAGS="$CPPFLAGS $CUDA_CPPFLAGS"
     AC_CHECK_HEADER([cuda.h], [], [cuda_missing="cuda.h is not in $cuda_include"])
     AC_CHECK_HEADER([cublasLt.h], [],
         [cuda_missing="cublasLt.h is not in $cuda_include; install cuBLAS's headers"])
     CPPFLAGS=$cuda_saved_CPPFLAGS])
AC_SUBST([CUDA_CPPFLAGS])
])
