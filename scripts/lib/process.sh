# shellcheck shell=bash
# Background processes, each known by a name: NAME.pid holds its id and start time, NAME.log its
# output. The start time keeps a signal from reaching a stranger that was given the same id later.

# Prints the start time of a live process, and nothing for one that has ended.
start_time() {
    local stat fields
    { stat=$(<"/proc/$1/stat"); } 2>/dev/null || return 0
    read -ra fields <<<"${stat##*) }"
    local state=${fields[0]} threads=${fields[17]}
    if [[ $state != Z || $threads -gt 1 ]]; then echo "${fields[19]}"; fi
}

is_running() {
    local pid started
    [[ -f $1.pid ]] && read -r pid started <"$1.pid" &&
        [[ -n $started && $(start_time "$pid") == "$started" ]]
}

has_ended() {
    ! is_running "$1"
}

pid_of() {
    cut -d' ' -f1 "$1.pid"
}

# launch NAME COMMAND...: runs COMMAND in a session of its own, unless NAME is running.
launch() {
    local name=$1
    shift
    is_running "$name" && return
    : >"$name.log"
    setsid "$@" </dev/null >>"$name.log" 2>&1 &
    echo "$! $(start_time $!)" >"$name.pid"
    disown
}

# await NAME COMMAND...: waits until COMMAND succeeds. Shows the log if NAME ends or takes too long.
await() {
    local name=$1
    shift
    wait_for 180 succeeds_or_has_ended "$name" "$@" && is_running "$name" && return
    tail -n 30 "$name.log" >&2
    die "$name did not get ready"
}

succeeds_or_has_ended() {
    "${@:2}" || has_ended "$1"
}

# signal_family SIGNAL PID...: parents are stopped first, so that they can neither fork nor tidy up.
# Prints the id of each process.
signal_family() {
    local children
    echo "${@:2}"
    kill -STOP "${@:2}" 2>/dev/null || true
    read -rd '' -a children < <(ps -o pid= --ppid "${*:2}") || true
    if ((${#children[@]})); then signal_family "$1" "${children[@]}"; fi
    kill "-$1" "${@:2}" 2>/dev/null || true
}

# signal_all SIGNAL NAME: signals NAME and all that it started.
signal_all() {
    if is_running "$2"; then signal_family "$1" "$(pid_of "$2")" >/dev/null; fi
}

is_gone() {
    [[ -z $(start_time "$1") ]]
}

# Waits for the children too: PostgreSQL will not start while one still has its shared memory.
crash_process() {
    local pid
    is_running "$1" || return 0
    for pid in $(signal_family KILL "$(pid_of "$1")"); do
        wait_for 60 is_gone "$pid" || die "$1 outlived SIGKILL"
    done
}

# stop_process NAME [SIGNAL]: asks first, and kills after a minute.
stop_process() {
    is_running "$1" || return 0
    signal_all CONT "$1"
    kill "-${2:-TERM}" "$(pid_of "$1")" 2>/dev/null || true
    wait_for 60 has_ended "$1" || crash_process "$1"
}
