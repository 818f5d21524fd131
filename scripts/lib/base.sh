# shellcheck shell=bash
# What every script starts from.
set -euo pipefail

TXBOX_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
TXBOX_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/txbox
export TXBOX_ROOT TXBOX_CACHE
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
