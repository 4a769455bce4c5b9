AC_PREREQ([2.69])
AC_INIT([devplug-cpu], [1.0.0])
AC_CONFIG_SRCDIR([cpu.json.in])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_CANONICAL_HOST
AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make compiler warnings errors])])
DP_CFLAGS="-std=c11 -D_GNU_SOURCE -pthread -fvisibility=hidden -Wall -Wextra -Wshadow"
DP_CFLAGS="$DP_CFLAGS -Wmissing-prototypes -fno-math-errno"
AS_IF([test "x$enable_werror" = xyes], [DP_CFLAGS="$DP_CFLAGS -Werror"])
AC_SUBST([DP_CFLAGS])

AC_ARG_ENABLE([avx],
    [AS_HELP_STRING([--disable-avx], [build only the generic kernels: quick to build, slow to run])])
AS_IF([test "x$enable_avx" = xno], [AC_DEFINE([CPU_WITHOUT_AVX])])
AM_CONDITIONAL([AVX], [test "x$host_cpu" = xx86_64 && test "x$enable_avx" != xno])
AC_SEARCH_LIBS([sqrt], [m])
dnl glibc has had all the vector functions that map/words.h names since 2.35.
AS_IF([test "x$host_cpu" = xx86_64], [AC_CHECK_LIB([mvec], [_ZGVbN4v_erff], [],
    [AC_MSG_WARN([without glibc 2.35's libmvec, sin, log and their like are not vectorised])])])
AC_SEARCH_LIBS([dlopen], [dl])

PKG_CHECK_MODULES([DEVPLUG], [devplug >= 1.0])
PKG_CHECK_VAR([gpudir], [devplug], [gpudir])
AS_IF([test ! -f "$gpudir/formulas/list.h"], [AC_MSG_ERROR([devplug's formulas are not in $gpudir])])
AC_SUBST([plugindir], ['${libdir}/devplug'])

AC_ARG_ENABLE([ffi],
    [AS_HELP_STRING([--enable-ffi], [require modules, which need libffi (default: if possible)])])
have_ffi=no
ffi_missing="libffi is missing; install libffi-dev or libffi-devel"
AS_IF([test "x$enable_ffi" != xno], [PKG_CHECK_MODULES([FFI], [libffi], [have_ffi=yes],
    [AS_IF([test "x$enable_ffi" = xyes], [AC_MSG_ERROR([--enable-ffi was given, but $ffi_missing])],
        [AC_MSG_WARN([the plugin will have no modules: $ffi_missing])])])])
AM_CONDITIONAL([HAVE_FFI], [test "$have_ffi" = yes])

AC_CONFIG_FILES([Makefile cpu.json])
AC_OUTPUT
