AC_PREREQ([2.69])
AC_INIT([devplug-xpu], [1.0.0])
AC_CONFIG_SRCDIR([xpu.json.in])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make compiler warnings errors])])
DP_WARNINGS=-Wall
AS_IF([test "x$enable_werror" = xyes], [DP_WARNINGS="-Wall -Werror"])
AC_SUBST([DP_WARNINGS])
AC_SUBST([DP_CFLAGS],
    ["-std=c11 -D_GNU_SOURCE -pthread -fvisibility=hidden $DP_WARNINGS -Wextra -Wshadow"])

PKG_CHECK_MODULES([DEVPLUG], [devplug >= 1.0])
AC_SUBST([plugindir], ['${libdir}/devplug'])
PKG_CHECK_VAR([gpudir], [devplug], [gpudir])
AS_IF([test ! -f "$gpudir/gpu.mk"], [AC_MSG_ERROR([devplug's GPU sources are not in $gpudir])])
AC_SEARCH_LIBS([dlopen], [dl])

DP_FIND_LEVEL_ZERO
AS_IF([test -n "$xpu_missing"], [AC_MSG_ERROR([$xpu_missing])])

AC_CONFIG_FILES([Makefile xpu.json])
AC_OUTPUT
