# shellcheck shell=bash
# Completion for devctl. `devctl --completion` prints this file and then _devctl_grammar, which
# gives the commands for '', and "OPERAND...; OPTION:VALUE..." for a command.

# Reads the manifests only, so no plugin can crash or hang the shell.
_devctl_devices() {
    local name rest
    "$devctl" list --no-probe 2>/dev/null | while read -r name rest; do
        [[ " $rest " != *" not-probed "* ]] || echo "$name"
    done
    printf '%s\n' auto ref
}

# Those of the device on the command line, since a vendor may add some.
_devctl_operators() {
    local name rest
    { "$devctl" ops "${device:-ref}" || "$devctl" ops ref; } 2>/dev/null |
        while read -r name rest; do
            [[ $name == OPERATOR ]] || echo "$name"
        done
}

# Offers the lines of the standard input that continue the word. They are never expanded.
_devctl_offer() {
    local line
    while IFS= read -r line; do
        [[ -z $line || $line != "$word"* ]] || COMPREPLY+=("$line")
    done
}

# _devctl_offer_value KIND, which is what the help calls the value.
_devctl_offer_value() {
    case $1 in
    DEVICE) _devctl_offer < <(_devctl_devices) ;;
    OP | GLOB) _devctl_offer < <(_devctl_operators) ;;
    DTYPE) _devctl_offer < <(printf '%s\n' f32 f16 bf16) ;;
    DIR) _devctl_offer < <(compgen -d -- "$word") ;;
    FILE | IN | OUT) _devctl_offer < <(compgen -f -- "$word") ;;
    esac
    [[ ! $1 =~ ^(DIR|FILE|IN|OUT)$ ]] || compopt -o filenames 2>/dev/null
}

_devctl_offer_argument() {
    local grammar operands options option index argument kind='' device=''
    grammar=$(_devctl_grammar "${COMP_WORDS[1]}")
    read -ra operands <<<"${grammar%;*}"
    read -ra options <<<"${grammar#*;}"
    # `kind` is what the latest option still awaits. Bash makes words of their own of = and :.
    for ((index = 2; index < COMP_CWORD; index++)); do
        argument=${COMP_WORDS[index]}
        if [[ $argument == [=:] ]]; then
            kind=${kind:-REST}
        elif [[ -n $kind ]]; then
            [[ $kind != DEVICE ]] || device=$argument
            kind=
        elif [[ $argument == -* ]]; then
            for option in "${options[@]}"; do
                [[ ${option%%:*} != "$argument" ]] || kind=${option#*:}
            done
        else
            [[ ${operands[0]-} != DEVICE ]] || device=$argument
            operands=("${operands[@]:1}")
        fi
    done
    if [[ -n $kind ]]; then
        _devctl_offer_value "$kind"
    elif [[ $word == -* || ${#operands[@]} == 0 ]]; then
        _devctl_offer < <(printf '%s\n' "${options[@]%%:*}")
    else
        _devctl_offer_value "${operands[0]}"
    fi
}

_devctl() {
    local devctl=${COMP_WORDS[0]/#\~\//$HOME/} word=${COMP_WORDS[COMP_CWORD]-}
    COMPREPLY=()
    [[ $word != = || ${COMP_WORDS[COMP_CWORD - 1]} != --* ]] || word=
    if [[ $COMP_CWORD == 1 && $word == -* ]]; then
        _devctl_offer < <(printf '%s\n' --help --version --manual --completion)
    elif [[ $COMP_CWORD == 1 || ${COMP_WORDS[1]} =~ ^(help|--help|--manual)$ ]]; then
        _devctl_offer < <(_devctl_grammar '' | tr ' ' '\n')
    else
        _devctl_offer_argument
    fi
    return 0
}

complete -F _devctl devctl
