#!/bin/sh
# check.sh PREFIX BINDIR LIBDIR: `make installcheck`. A copy of the installed tree, in a folder with a
# space in its name, runs on cpu by its own files alone, and pkg-config and CMake find it there.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'chmod -R u+w "$work" && rm -rf "$work"' EXIT
moved="$(realpath "$work")/moved tree"
bin=$moved/${2#"$1"/}
lib=$moved/${3#"$1"/}
unset DEVPLUG_DISABLE DEVPLUG_PATH LD_LIBRARY_PATH
export XDG_DATA_HOME=/nonexistent

expect() {
    [ "$2" = "$3" ] || { echo "$1: got '$2', and not '$3'" >&2 && exit 1; }
}

# The prefix may be shared with other packages.
mkdir "$moved"
(cd "$1" && find . \( -name '*devplug*' -o -name 'devctl*' \) -prune \
    -exec cp -a --parents -t "$moved" {} +)
chmod -R u+w "$moved"

for program in "$bin"/*; do
    expect "$program links" "$(realpath "$(ldd "$program" |
        sed -n 's/.*libdevplug.so.1 => \(.*\) (.*/\1/p')")" "$(realpath "$lib/libdevplug.so.1")"
done
expect "manifests elsewhere" "$("$bin/devctl" list --json | grep '"manifest"' |
    grep -Fv "$moved" | grep -F "$1" || true)" ""
"$bin/devctl" test cpu --native --quick --op 'rms_norm*'
! "$bin/devctl" info cpu | grep -q dp.module || "$bin/devplug-custom-kernel"

cd "$work"
eval "${CC:-cc} \"\$here/program.c\" $(PKG_CONFIG_PATH=$lib/pkgconfig pkg-config --cflags --libs devplug)"
expect "with pkg-config" "$(LD_LIBRARY_PATH=$lib ./a.out cpu)" 49

if ! command -v cmake >/dev/null; then
    echo "CMake is missing, so its package is not checked."
    [ "${CI:-}" != true ]
    exit
fi
cmake -S "$here" -B build -DCMAKE_PREFIX_PATH="$moved"
cmake --build build --target install
expect "with CMake" "$(build/program cpu)" 49
expect "a plugin built with CMake" "$(build/program minimal)" 49
expect "that plugin links" "$(ldd "$lib/devplug/libdevplug-minimal.so" | grep libdevplug || true)" ""
