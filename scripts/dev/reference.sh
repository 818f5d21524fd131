#!/bin/bash
# Rewrite the tables of settings and metrics at the end of their pages.
source "$(dirname "$0")/../lib/dev.sh"

# rewrite PAGE FIRST-COLUMN [FLAG]
rewrite() {
    local table
    table=$(build/release/txbox config reference "${@:3}")
    sed --in-place "/^| $2 |/,\$d" "$1"
    echo "$table" >>"$1"
}

./dev build txbox_cli
rewrite docs/settings.md Setting
rewrite docs/monitoring.md Metric --metrics
