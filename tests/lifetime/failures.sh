#!/bin/sh
# Fails each allocation and each plugin call of whole-life in turn, without and with the layers.
set -u
# shellcheck source=tests/lifetime/sweep.sh
. "${top_srcdir:?}/tests/lifetime/sweep.sh"

export DISCRETE_OPS=matmul,copy,add,multiply,sigmoid
result=0
life=$built/whole-life
validate=DEVPLUG_VALIDATE=1
trace=DEVPLUG_TRACE=$work/%p.json
for failure in allocations shortages calls losses; do
    sweep $failure SWEEP_STRIDE=1 "$life" || result=1
done
sweep calls $validate "$trace" "$life" || result=1
sweep losses $validate "$trace" "$life" || result=1
sweep allocations $validate "$life" || result=1
# Most of these are alike: a few dozen of Jansson's for each slice.
sweep allocations SWEEP_STRIDE="$sample" "$trace" "$life" || result=1

cd "$top_srcdir/sdk/include/devplug" || exit
functions=$(awk -F '[ (*)]+' '/^typedef struct/ { table = $3 }
    /^    dp_status \(\*/ && table != "dp_host" { print table "." $3 }' \
    plugin.h graph.h modules.h collectives.h)
for function in ${functions:?}; do
    grep -qxF "$function" "$work/failed" || { echo "$function never failed" && result=1; }
done
exit $result
