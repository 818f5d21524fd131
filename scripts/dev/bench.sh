#!/bin/bash
# Measure txbox beside its peers, on throwaway servers. See docs/performance.md.
#
#   ./dev bench [--json] [NAME]...   by default every goal; NAME can be a pattern, or "wide"
#   --runs N        alternating runs of each entrant, in place of 3
#   --scale X       X times as many messages
#   --servers DIR   keep the servers and backlogs in DIR, from scripts/servers/scratch.sh new
source "$(dirname "$0")/../lib/dev.sh"
source "$checkout/scripts/lib/release.sh"

need_packages build postgres kafka rabbitmq debezium publishers

{
    ./dev build txbox_cli bench_tool
    unpack_release build/bench/release-source
    cmake -S build/bench/release-source -B build/bench/release -G Ninja --log-level WARNING
    ninja -C build/bench/release txbox_cli bench_tool
    mkdir -p build/bench/inbox
    cp bench/peers/inbox/* build/bench/inbox
    npm ci --prefix build/bench/inbox --prefer-offline --ignore-scripts --no-audit --no-fund --loglevel error
    go build -C bench/peers/watermill -o "$checkout/build/bench/watermill"
} >&2

use_scratch
/usr/bin/python3 -B -m bench.driver --servers "$scratch" "$@"
