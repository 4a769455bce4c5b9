#!/bin/sh
# libdevplug.so.1 exports what its headers declare and nothing else, and needs only the C library
# and Jansson. A plugin exports one symbol, and links neither libdevplug nor a vendor's library.
set -eu
library=${top_builddir:?}/sdk/.libs/libdevplug.so.1
runtime='^lib(c|m|mvec|dl|pthread|rt|asan|ubsan|tsan)\.so|^ld-linux'

exports() {
    nm -D --defined-only "$1" | awk '$2 != "A" && $3 !~ /^__/ { print $3 }' | sort
}

needs() {
    objdump -p "$1" | awk '$1 == "NEEDED" { print $2 }' | grep -Ev "$runtime" || true
}

expect() {
    [ "$2" = "$3" ] || { printf '%s:\n%s\nbut expected:\n%s\n' "$1" "$2" "$3"; exit 1; }
}

declared=$(find "${top_srcdir:?}/sdk/include" -name '*.h' ! -name plugin.h -exec \
    sed -n 's/^DP_API .*[ *]\(dp_[a-z_]*\)(.*/\1@@DEVPLUG_1.0/p' {} + | sort)
expect "libdevplug exports" "$(exports "$library")" "$declared"
expect "libdevplug needs" "$(needs "$library")" libjansson.so.4

for plugin in "$top_builddir"/plugins/*/.libs/libdevplug-*.so; do
    [ -d "$top_builddir/plugins" ] || break
    expect "$plugin exports" "$(exports "$plugin")" dp_plugin_entry
    expect "$plugin needs" "$(needs "$plugin" | grep -v '^libffi' || true)" ""
done
