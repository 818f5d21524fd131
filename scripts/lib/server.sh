# shellcheck shell=bash
# The frame of the scripts in scripts/servers: SCRIPT ACTION DIR [ARGUMENTS].
#
# A script defines `create` (once for a folder) and `run` (at each start), names its main process
# in $process and calls `serve "$@"`. A function action_NAME adds or replaces an action.
source "$(dirname "${BASH_SOURCE[0]}")/base.sh"
source "$checkout/scripts/lib/process.sh"
source "$checkout/scripts/lib/scratch.sh"

declare dir process
declare -A option=()
settings=()

# Prints the port of this name, which is kept in DIR/NAME.
port() {
    local name=${1:-port}
    [[ -s $dir/$name ]] || reserve_port "$dir" >"$dir/$name"
    cat "$dir/$name"
}

is_secure() {
    [[ -d $dir/certs ]]
}

print_settings() {
    if ((${#settings[@]})); then printf '%s\n' "${settings[@]}"; fi
}

# The tests crash processes but never the machine, so waiting for the disk only slows them. Unlike
# fsync=off, this leaves the server's settings as a user would have them.
unsynced=()
# shellcheck disable=SC2034 # for the scripts that source this one
if [[ -n ${TXBOX_TEST_NO_SYNC-} ]]; then unsynced=(eatmydata); fi

# PostgreSQL and PgBouncer refuse to run as root.
unprivileged=()
if ((EUID == 0)); then unprivileged=(setpriv --reuid postgres --regid postgres --clear-groups); fi

hand_over() {
    ((EUID == 0)) || return 0
    chmod 711 "$dir"
    chown -R postgres: "$@"
    "${unprivileged[@]}" test -x "$dir" || die "user postgres cannot reach $dir: use one under /tmp"
}

read_options() {
    while (($#)); do
        case $1 in
        --secure) option[certificate-name]=${option[certificate-name]:-localhost} ;;
        --set) settings+=("${2:?--set needs NAME=VALUE}") && shift ;;
        --certificate-name | --standby-of | --in-front-of | --plugins | --brokers | --joins | \
            --version)
            option[${1#--}]=${2:?$1 needs a value} && shift
            ;;
        *) die "unknown option $1" ;;
        esac
        shift
    done
}

action_start() {
    read_options "$@"
    if [[ ! -s $dir/url ]]; then
        if [[ -v option[certificate-name] ]]; then
            "$checkout/scripts/servers/certificates.sh" "$dir/certs" "${option[certificate-name]}"
        fi
        create
    fi
    run
    cat "$dir/url"
}

action_stop() { stop_process "$dir/${1:-$process}"; }
action_crash() { crash_process "$dir/${1:-$process}"; }
action_freeze() { signal_all STOP "$dir/${1:-$process}"; }
action_thaw() { signal_all CONT "$dir/${1:-$process}"; }

serve() {
    if (($# < 2)) || ! declare -F "action_$1" >/dev/null; then
        help_of "$0" >&2
        exit 2
    fi
    umask 077
    if [[ $1 == start ]]; then mkdir -p "$2"; fi
    dir=$(realpath -e "$2")
    cd "$dir" || exit
    "action_$1" "${@:3}"
}
