#!/bin/bash
# Format C files in place.
#
#   ./dev format [FILE]...   by default, all of them
source "$(dirname "$0")/../lib/dev.sh"

need_packages lint
project_files "$@" | matching '\.[ch]$' | each clang-format -i
