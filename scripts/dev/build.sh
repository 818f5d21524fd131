#!/bin/bash
# Build the program, the library and the examples, optimised, in build/release.
#
#   ./dev build [TARGET]...
source "$(dirname "$0")/../lib/dev.sh"

need_packages build
configure build/release -DCMAKE_BUILD_TYPE=RelWithDebInfo -DBUILD_TESTING=OFF
ninja -C build/release "$@"
