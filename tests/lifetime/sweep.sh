# shellcheck shell=sh
# What the tests that fail every call in turn share.
: "${top_builddir:?}" "${top_srcdir:?}"
built=$top_builddir/tests
if ldd "$built/.libs/libsweep.so" | grep -q libtsan; then
    echo "skipped: TSan cannot share malloc"
    exit 77
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The host route goes to ref, because cpu keeps its threads until the process ends.
export DEVPLUG_PATH="$built/.libs/discrete.json" DEVPLUG_DISABLE=cpu DEVPLUG_LOG=info
export DISCRETE_TRAITS=lazy,graphs,modules,collectives
# The sweep finds leaks itself, and much faster.
export ASAN_OPTIONS=abort_on_error=1:verify_asan_link_order=0:detect_leaks=0

# With ASan or gcov a run costs several times as much, so the long sweeps take a sample there.
# SWEEP_STRIDE=1 makes every sweep complete.
sample=${SWEEP_STRIDE:-7}
stride=${SWEEP_STRIDE:-1}
if nm "$built/.libs/libsweep.so" | grep -q '__asan_init\|__gcov'; then
    stride=$sample
fi
export SWEEP_STRIDE="$stride"

# sweep KIND [VARIABLE=VALUE]... PROGRAM [ARGUMENT]...
sweep() {
    kind=$1
    shift
    echo "== $kind: $*"
    status=0
    "$top_builddir/libtool" --mode=execute env SWEEP="$kind" \
        LD_PRELOAD="$built/.libs/libsweep.so" "$@" >"$work/log" || status=$?
    sed -n 's/^failed //p' "$work/log" >>"$work/failed"
    grep -v '^failed ' "$work/log"
    return $status
}
