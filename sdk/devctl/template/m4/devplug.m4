# DEVPLUG_FIND_SDK sets DEVPLUG_CFLAGS and DEVCTL. It takes the SDK that pkg-config knows, else the
# one beside the devctl on PATH, else the one beside the devctl that made this package. Beside a
# devctl that pip installed, the SDK is in the Python package.
AC_DEFUN([DEVPLUG_FIND_SDK], [
    AC_REQUIRE([PKG_PROG_PKG_CONFIG])
    AS_IF([test -z "$PKG_CONFIG"], [AC_MSG_ERROR([pkg-config is missing])])
    for devctl in "$(command -v devctl)" "$(cat "$srcdir/.devctl-path" 2>/dev/null)"; do
        test -f "$devctl" || continue
        sdk=$(dirname "$(dirname "$(readlink -f "$devctl")")")
        for folder in "$sdk"/lib*/pkgconfig "$sdk"/lib/*/pkgconfig "$sdk"/share/pkgconfig \
                "$sdk"/lib*/python3*/*-packages/devplug/sdk/lib/pkgconfig; do
            if test -f "$folder/devplug.pc" && ! $PKG_CONFIG --exists devplug; then
                export PKG_CONFIG_PATH="${PKG_CONFIG_PATH:+$PKG_CONFIG_PATH:}$folder"
            fi
        done
    done
    PKG_CHECK_MODULES([DEVPLUG], [devplug >= 1.0], [],
        [AC_MSG_ERROR([devplug is missing; put its devctl on PATH, or set PKG_CONFIG_PATH])])
    PKG_CHECK_VAR([DEVCTL], [devplug], [devctl])
])
