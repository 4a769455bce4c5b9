AC_PREREQ([2.69])
AC_INIT([devplug], [1.0.0])
AC_CONFIG_SRCDIR([sdk/include/devplug/devplug.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
m4_include([plugins/cuda/m4/cuda.m4])
m4_include([plugins/hip/m4/hip.m4])
m4_include([plugins/xpu/m4/level_zero.m4])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_LN_S
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make compiler warnings errors])])
DP_CFLAGS="-std=c11 -D_GNU_SOURCE -pthread -Wall -Wextra -Wshadow -Wmissing-prototypes"
AS_IF([test "x$enable_werror" = xyes], [DP_CFLAGS="$DP_CFLAGS -Werror"])
AC_SUBST([DP_CFLAGS])
AC_SUBST([DP_CPPFLAGS], ['-I$(top_srcdir)/sdk/include'])
AC_SUBST([DP_LIBRARY], ['$(top_builddir)/sdk/libdevplug.la'])
AC_SUBST([plugindir], ['${libdir}/devplug'])

# Programs find the library relative to themselves, so an installed tree can be moved.
AC_SUBST([DP_PROGRAM_LDFLAGS],
    ["-Wl,-rpath,'\$\$ORIGIN'/\`realpath -m -s --relative-to='\$(bindir)' '\$(libdir)'\`"])

AC_SEARCH_LIBS([dlopen], [dl])
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.11], [],
    [AC_MSG_ERROR([Jansson is missing; install libjansson-dev or jansson-devel])])

PKG_CHECK_MODULES([PCRE2], [libpcre2-8], [llm_missing=],
    [llm_missing="PCRE2 is missing; install libpcre2-dev or pcre2-devel"])
DP_COMPONENT([llm], [the devplug-llm sample], [$llm_missing])

PKG_CHECK_MODULES([IMAGES], [libjpeg libpng >= 1.6.32], [vision_missing=],
    [vision_missing="libjpeg or libpng is missing; install libjpeg-dev and libpng-dev"])
DP_COMPONENT([vision], [devplug-classify], [$vision_missing])

PKG_CHECK_MODULES([MPI], [ompi-c], [mpi_missing=],
    [mpi_missing="Open MPI is missing; install libopenmpi-dev or openmpi-devel"])
DP_COMPONENT([mpi], [collectives over MPI], [$mpi_missing])

PKG_CHECK_MODULES([CRITERION], [criterion], [tests_missing=],
    [tests_missing="Criterion is missing; install libcriterion-dev"])
DP_COMPONENT([tests], [the tests], [$tests_missing])

DP_COMPONENT([cpu], [the cpu plugin], [], [AC_CONFIG_SUBDIRS([plugins/cpu])])
PKG_CHECK_MODULES([FFI], [libffi], [ffi_missing=],
    [ffi_missing="libffi is missing; install libffi-dev or libffi-devel"])
DP_COMPONENT([ffi], [modules on cpu], [$ffi_missing])

DP_FIND_CUDA
DP_COMPONENT([cuda], [the cuda plugin], [$cuda_missing], [AC_CONFIG_SUBDIRS([plugins/cuda])])
DP_FIND_HIP
DP_COMPONENT([hip], [the hip plugin], [$hip_missing], [AC_CONFIG_SUBDIRS([plugins/hip])])
DP_FIND_LEVEL_ZERO
DP_COMPONENT([xpu], [the xpu plugin], [$xpu_missing], [AC_CONFIG_SUBDIRS([plugins/xpu])])
PKG_CHECK_MODULES([OPENCL], [OpenCL], [have_opencl=yes], [have_opencl=no])
AM_CONDITIONAL([HAVE_OPENCL], [test "$have_opencl" = yes])

AC_ARG_VAR([DEVCTL_FOR_BUILD], [in a cross build, a devctl that runs here, to print its man pages])
AS_IF([test "x$cross_compiling" != xyes], [DEVCTL_FOR_BUILD='$(top_builddir)/sdk/devctl/devctl'],
    [test -z "$DEVCTL_FOR_BUILD"],
    [AC_MSG_WARN([without DEVCTL_FOR_BUILD, devctl's man pages and completion are left out])])
AM_CONDITIONAL([HAVE_DEVCTL_FOR_BUILD], [test -n "$DEVCTL_FOR_BUILD"])

# Each plugin is a package of its own, and finds this tree as it would an installed SDK.
PKG_CONFIG_PATH="$(pwd)/sdk${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}"
export PKG_CONFIG_PATH

AC_CONFIG_FILES([
    Makefile
    sdk/Makefile
    sdk/devplug-uninstalled.pc
    sdk/conformance/Makefile
    sdk/devctl/Makefile
    sdk/gpu/Makefile
    sdk/manuals/Makefile
    sdk/mpi/Makefile
    sdk/ops/Makefile
    sdk/support/Makefile
    samples/common/Makefile
    samples/custom-kernel/Makefile
    samples/llm/Makefile
    samples/minimal-plugin/Makefile
    samples/moe/Makefile
    samples/vision/Makefile
    tests/Makefile
    tests/plugins/simt/Makefile
    tests/stand-ins/Makefile
])
AC_OUTPUT

AS_ECHO(["
devplug $PACKAGE_VERSION, to be installed in $prefix$dp_summary
"])
