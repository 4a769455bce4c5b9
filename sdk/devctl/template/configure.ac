AC_PREREQ([2.69])
AC_INIT([devplug-%NAME%], [0.1.0])
AC_CONFIG_SRCDIR([plugin.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-pax -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])
DEVPLUG_FIND_SDK

AC_CONFIG_FILES([Makefile %NAME%.json:manifest.json.in])
AC_OUTPUT
