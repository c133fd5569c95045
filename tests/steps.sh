# shellcheck shell=bash
# Steps with a summary, for tests/run and .ci/run. It sets the trap for EXIT.

scratch=$(mktemp -d)
declare -A asides=()

clean_up() {
    local job
    for job in "${asides[@]}"; do
        kill -- "-$job" 2>/dev/null || true
    done
    rm -rf "$scratch"
}
trap clean_up EXIT

# step TITLE COMMAND...: notes the result, so that one failure does not hide the next.
step() {
    local title=$1 started=$SECONDS result=ok
    shift
    printf '\n== %s\n' "$title"
    "$@" || result=FAIL
    printf '%-4s %4d s  %s\n' $result $((SECONDS - started)) "$title" >>"$scratch/summary"
    [[ $result == ok ]]
}

# step_aside NAME NICENESS TITLE COMMAND...: a step that only computes, in the time that tests spend waiting.
step_aside() {
    set -m # a process group of its own, for the trap
    {
        renice --priority "$2" --pid $BASHPID >/dev/null || true
        step "${@:3}"
    } >"$scratch/$1" 2>&1 </dev/null &
    set +m
    asides[$1]=$!
}

# rejoin NAME: waits for that step, and shows its output.
rejoin() {
    local status=0
    renice --priority 0 --pgrp "${asides[$1]}" >/dev/null 2>&1 || true # only root may
    wait "${asides[$1]}" || status=$?
    unset "asides[$1]"
    cat "$scratch/$1"
    return $status
}

# summarize: waits for the steps aside, and fails if any step has.
summarize() {
    local name
    for name in "${!asides[@]}"; do
        rejoin "$name" || true
    done
    printf '\n== Summary, after %d s\n' $SECONDS
    cat "$scratch/summary"
    ! grep -q ^FAIL "$scratch/summary"
}
