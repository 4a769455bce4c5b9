# DP_COMPONENT(NAME, DESCRIPTION, WHAT-IS-MISSING, [IF-BUILT])
# An optional part of the tree. It is built unless something is missing or --disable-NAME is given;
# --enable-NAME turns a missing dependency into an error. Sets the Automake conditional BUILD_NAME
# and adds a line to $dp_summary.
AC_DEFUN([DP_COMPONENT], [
AC_ARG_ENABLE([$1], [AS_HELP_STRING([--enable-$1], [require $2 (default: build if possible)])])
dp_missing="$3"
AS_IF([test "x$enable_$1" = xno], [dp_state="no (--disable-$1)"],
    [test -z "$dp_missing"], [dp_state=yes],
    [test "x$enable_$1" = xyes], [AC_MSG_ERROR([--enable-$1 was given, but $dp_missing])],
    [dp_state="no ($dp_missing)"])
AS_IF([test "$dp_state" = yes], [$4])
AM_CONDITIONAL([BUILD_]m4_toupper([$1]), [test "$dp_state" = yes])
dp_summary="$dp_summary
$(printf '  %-24s %s' '$2' "$dp_state")"
])
