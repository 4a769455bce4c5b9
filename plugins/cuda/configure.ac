AC_PREREQ([2.69])
AC_INIT([devplug-cuda], [1.0.0])
AC_CONFIG_SRCDIR([cuda.json.in])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make compiler warnings errors])])
DP_CFLAGS="-std=c11 -D_GNU_SOURCE -pthread -fvisibility=hidden -Wall -Wextra -Wshadow"
AS_IF([test "x$enable_werror" = xyes],
    [DP_CFLAGS="$DP_CFLAGS -Werror" DP_NVCCFLAGS="-Werror all-warnings"])
AC_SUBST([DP_CFLAGS])
AC_SUBST([DP_NVCCFLAGS])

PKG_CHECK_MODULES([DEVPLUG], [devplug >= 1.0])
AC_SUBST([plugindir], ['${libdir}/devplug'])
PKG_CHECK_VAR([gpudir], [devplug], [gpudir])
AS_IF([test ! -f "$gpudir/gpu.mk"], [AC_MSG_ERROR([devplug's GPU sources are not in $gpudir])])
AC_SEARCH_LIBS([dlopen], [dl])

DP_FIND_CUDA
AS_IF([test -n "$cuda_missing"], [AC_MSG_ERROR([$cuda_missing])])

cuda_saved_CPPFLAGS=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $CUDA_CPPFLAGS"
AC_CHECK_DECL([cudnnGetLastErrorString], [],
    [AC_MSG_WARN([cuDNN 9's headers are missing, so attention and convolutions will be much slower])],
    [#include <cudnn.h>])
CPPFLAGS=$cuda_saved_CPPFLAGS
AM_CONDITIONAL([CUDNN], [test "x$ac_cv_have_decl_cudnnGetLastErrorString" = xyes])

# Making PTX takes most of nvcc's time, so a later chip is assembled from the first one's. Hopper
# needs its own to start kernels early, and a name with a suffix asks for instructions of its own.
CUDA_GENCODE= cuda_first=
for cuda_architecture in $CUDA_ARCHITECTURES; do
    : "${cuda_first:=$cuda_architecture}"
    cuda_virtual=compute_$cuda_architecture
    : "${CUDA_GENCODE:=-gencode=arch=$cuda_virtual,code=$cuda_virtual}"
    AS_CASE([$cuda_first:$cuda_architecture], [*:90 | *[[a-z]]*], [],
        [test "$cuda_architecture" -lt "$cuda_first" || cuda_virtual=compute_$cuda_first])
    CUDA_GENCODE="$CUDA_GENCODE -gencode=arch=$cuda_virtual,code=sm_$cuda_architecture"
done
AC_SUBST([CUDA_GENCODE])

AC_CONFIG_FILES([Makefile cuda.json])
AC_OUTPUT
