#!/usr/bin/env bash
# unshare -rn two_hosts.sh FOLDER COMMAND...: runs the command as 192.0.2.1, with a link to a second
# network namespace, 192.0.2.2, and to nothing else. FOLDER/enter stands in for ssh.
set -euo pipefail
folder=$1
shift

mkfifo "$folder/ready"
unshare --net --uts sh -c "hostname second && echo >'$folder/ready' && exec sleep 600" \
    >/dev/null 2>&1 &
second=$!
trap 'kill $second' EXIT
read -r -t 60 <>"$folder/ready"

ip link add name near type veth peer name far netns "$second"
ip -batch - <<<$'link set lo up\naddress add 192.0.2.1/24 dev near\nlink set near up'
nsenter --target "$second" --net \
    ip -batch - <<<$'link set lo up\naddress add 192.0.2.2/24 dev far\nlink set far up'

printf '#!/bin/sh\nshift\nexec nsenter --target %s --net --uts sh -c "$*"\n' "$second" >"$folder/enter"
chmod +x "$folder/enter"
"$@"
