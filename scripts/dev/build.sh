#!/bin/bash
# Build the program, the library and the examples, optimised, in build/release.
#
#   ./dev build [TARGET]...
source "$(dirname "$0")/../lib/dev.sh"

need_packages build
configure build/release
ninja -C build/release "$@"
