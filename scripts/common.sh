# shellcheck shell=bash
# What the scripts share. Source it; it sets $root and $cache.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034  # for the scripts that source this one
cache=${XDG_CACHE_HOME:-$HOME/.cache}/devplug

# pip compiles none of the Python packages, so what is imported must keep its bytecode.
unset PYTHONDONTWRITEBYTECODE

# Debian's names.
# shellcheck disable=SC2034
build_packages=(autoconf automake gcc libc6-dev libffi-dev libjansson-dev libpcre2-dev libtool make
    pkg-config)

step() {
    printf '\n== %s (at %d:%02d)\n' "$*" $((SECONDS / 60)) $((SECONDS % 60))
}

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# install_packages NAME...: installs those that are missing, where there is apt.
install_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "This system has no apt-get. Its own packages for these must be installed: $*"
        return
    fi
    local package missing=() as_root=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    step "Installing ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq &&
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
            apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# install_python_packages NAME FILE: the environment $cache/NAME, with those requirements.
install_python_packages() {
    local venv=$cache/$1
    ! cmp -s "$2" "$venv/requirements.txt" || return 0
    step "Installing Python packages into $venv"
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --no-compile --requirement "$2"
    cp "$2" "$venv/requirements.txt"
}

# quietly LOG COMMAND...: shows the command's output only if it fails.
quietly() {
    local log=$1
    shift
    "$@" >"$log" 2>&1 || {
        tail -n 60 "$log" >&2
        die "'$*' failed; all of its output is in $log"
    }
}

# configure_in FOLDER OPTION...: an out-of-tree build that installs into FOLDER/install.
configure_in() {
    local folder=$1
    shift
    mkdir -p "$folder"
    [[ -x $root/configure ]] || quietly "$folder/autoreconf.log" autoreconf -i "$root"
    (cd "$folder" && quietly configure.log "$root/configure" --prefix="$folder/install" "$@")
    sed -n '/to be installed in/,$p' "$folder/configure.log"
}

make_check() {
    make -C "$1" -j"$(nproc)" --silent check VERBOSE=1 LIBTOOLFLAGS=--silent
    grep -h Synthesis "$1"/tests/test-*.log
}
