#!/bin/bash
# Scratch folders for throwaway servers.
#
#   scratch.sh new             make a folder and print its name
#   scratch.sh port DIR        print a free port, reserved for as long as DIR exists
#   scratch.sh remove DIR      end every server under DIR and delete it
#   scratch.sh guard DIR PID   do that in the background once process PID has ended
source "$(dirname "$0")/../lib/base.sh"
source "$(dirname "$0")/../lib/process.sh"
source "$(dirname "$0")/../lib/scratch.sh"

# The watcher is listed like a server, so that an orderly removal ends it too.
watch() {
    local started
    echo "$$ $(start_time $$)" >"$1/guard.pid"
    started=$(start_time "$2")
    while [[ -d $1 && -n $started && $(start_time "$2") == "$started" ]]; do sleep 1; done
    rm -f "$1/guard.pid"
    remove_scratch "$1"
}

case ${1:-}:$# in
new:1) new_scratch ;;
port:2) reserve_port "$(realpath "$2")" ;;
remove:2) remove_scratch "$2" ;;
guard:3) setsid --fork "$0" watch "$2" "$3" </dev/null &>/dev/null ;;
watch:3) watch "$2" "$3" ;;
*) help_of "$0" >&2 && exit 2 ;;
esac
