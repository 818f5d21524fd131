#!/bin/bash
# Stop the servers of ./dev up, and delete their data.
source "$(dirname "$0")/../lib/dev.sh"

if [[ -L .scratch/servers ]]; then
    remove_scratch "$(readlink .scratch/servers)"
    rm .scratch/servers
fi
