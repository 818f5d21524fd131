#!/bin/bash
# Measure txbox beside its peers, on throwaway servers. See docs/performance.md.
#
#   ./dev bench [--json] [NAME]...   by default every goal; NAME can be a pattern, or "wide"
#   --runs N        alternating runs of each entrant, in place of 3
#   --scale X       X times as many messages
#   --servers DIR   keep the servers and backlogs in DIR, from scripts/servers/scratch.sh new
source "$(dirname "$0")/../lib/dev.sh"

need_packages build postgres kafka rabbitmq debezium publishers

./dev build txbox_cli bench_tool >&2

use_scratch
/usr/bin/python3 -B -m bench.driver --servers "$scratch" "$@"
