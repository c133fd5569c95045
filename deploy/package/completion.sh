# shellcheck shell=bash
# Bash completion for tandemq. The words come from its own help.

_tandemq() {
    local words
    if ((COMP_CWORD == 1)); then
        words=$("$1" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\) .*/\1/p')
    else
        words=$("$1" help "${COMP_WORDS[1]}" 2>/dev/null | sed -n 's/^  \(--[a-z-]*\) .*/\1/p')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}

complete -F _tandemq tandemq
