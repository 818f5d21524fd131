# shellcheck shell=bash
# What every script starts from.
set -euo pipefail

# shellcheck disable=SC2034 # for the scripts that source this one
checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck disable=SC2034
cache=${XDG_CACHE_HOME:-$HOME/.cache}/txbox
PATH=$PATH:/usr/sbin

say() {
    echo "$*" >&2
}

die() {
    say "${0##*/}: $*"
    exit 1
}

# Prints the comment that opens a script, which is its help.
help_of() {
    sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$1"
}

# wait_for SECONDS COMMAND...: fails if COMMAND has not succeeded by then.
wait_for() {
    local deadline=$((SECONDS + $1))
    shift
    until "$@"; do
        ((SECONDS < deadline)) || return 1
        sleep 0.1
    done
}
