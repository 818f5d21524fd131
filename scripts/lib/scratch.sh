# shellcheck shell=bash
# Scratch folders, and the ports and processes that belong to them.
source "$(dirname "${BASH_SOURCE[0]}")/base.sh"

# Under /tmp whatever TMPDIR says, as PostgreSQL may run as another user, who must reach its data.
new_scratch() {
    local scratch
    scratch=$(mktemp -d /tmp/txbox.XXXXXX)
    chmod 711 "$scratch"
    echo "$scratch"
}

# Ends every process launched under a scratch folder, and deletes the folder.
remove_scratch() {
    local file
    [[ -d $1 ]] || return 0
    [[ $1 == /tmp/txbox.* && -O $1 ]] || die "$1 is not a scratch folder of this user"
    while read -r file; do
        # Only this signal makes PostgreSQL give back its shared memory at once.
        if [[ $file == */postgres.pid ]]; then stop_process "${file%.pid}" QUIT; fi
        crash_process "${file%.pid}"
    done < <(find "$1" -maxdepth 4 -name data -prune -o -name '*.pid' -print)
    wait_for 10 rm -rf "$1" 2>/dev/null || rm -rf "$1"
}

# Sets $scratch to a folder that is removed when this script ends, even by SIGKILL.
use_scratch() {
    scratch=$(new_scratch)
    trap 'remove_scratch "$scratch"' EXIT
    trap 'exit 130' INT
    trap 'exit 143' TERM HUP
    "$checkout/scripts/servers/scratch.sh" guard "$scratch" $$
}

port_is_in_use() {
    grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") " /proc/net/tcp /proc/net/tcp6
}

# reserve_port DIR: prints a free port below the ephemeral range. It stays reserved while DIR
# exists, so a server that is down for a while finds its port free when it comes back.
reserve_port() (
    local ports=$cache/ports port
    mkdir -p "$ports"
    exec 9<"$ports"
    flock 9
    find "$ports" -xtype l -delete
    while port=$((10000 + SRANDOM % 22768)); [[ -L $ports/$port ]] || port_is_in_use "$port"; do
        continue
    done
    ln -s "$1" "$ports/$port"
    echo "$port"
)
