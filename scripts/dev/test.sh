#!/bin/bash
# Install what is missing, build with sanitizers, lint, and run the tests.
#
#   ./dev test [CTEST ARGUMENT]...   with arguments, such as -R relay, the linters are left out
source "$(dirname "$0")/../lib/dev.sh"

need_all_packages

step build
configure_for_tests
ninja -C build/test

lint=0
if (($# == 0)); then ./dev lint || lint=$?; fi

step servers
use_scratch
start_servers "$scratch" postgres kafka rabbitmq
eval "$(test_variables "$scratch")"

step tests
ctest --test-dir build/test --output-on-failure --no-tests=error -j3 "$@"
((lint == 0)) || die "the tests passed, but the linters did not: see above"
