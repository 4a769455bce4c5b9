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
AS_IF([test "x$enable_werror" = xyes], [DP_CFLAGS="$DP_CFLAGS -Werror"])
AC_SUBST([DP_CFLAGS])

PKG_CHECK_MODULES([DEVPLUG], [devplug >= 1.0])
AC_SUBST([plugindir], ['${libdir}/devplug'])

AC_CONFIG_FILES([Makefile cuda.json])
AC_OUTPUT
