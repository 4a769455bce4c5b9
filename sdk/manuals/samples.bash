# bash completion for devplug's samples. The options, and what each takes, come from --help.
_devplug_sample() {
    local word=${COMP_WORDS[COMP_CWORD]} option=${COMP_WORDS[COMP_CWORD - 1]} help line takes=
    if [[ $word == = ]]; then
        word=
    elif [[ $option == = ]]; then
        option=${COMP_WORDS[COMP_CWORD - 2]}
    fi
    help=$("${COMP_WORDS[0]}" --help 2>/dev/null) || return
    while read -r line; do
        [[ $option == --* && $line =~ ^"$option "([^ ]+) ]] && takes=${BASH_REMATCH[1]}
    done <<<"$help"
    local kind=()
    case $option:$takes in
    --device:*)
        line=$(devctl list --no-probe 2>/dev/null | sed -n 's/ .* not-probed\b.*//p')
        kind=(-W "auto ref $line")
        ;;
    --dtype:*) kind=(-W "f32 f16 bf16") ;;
    --weights:*) kind=(-W "int8 int4") ;;
    *:DIR) kind=(-d) ;;
    *:FILE) kind=(-f) ;;
    *:)
        if [[ $word == -* || $help != *IMAGE...* ]]; then
            kind=(-W "$(sed -n 's/^  \(--[a-z-]*\).*/\1/p' <<<"$help")")
        else
            kind=(-f)
        fi
        ;;
    esac
    COMPREPLY=()
    ((${#kind[@]} == 0)) || mapfile -t COMPREPLY < <(compgen "${kind[@]}" -- "$word")
}
complete -F _devplug_sample -o filenames devplug-classify devplug-llm devplug-moe
