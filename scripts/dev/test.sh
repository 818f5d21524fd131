#!/bin/bash
# Install what is missing, build with sanitizers, lint, and run the tests.
#
#   ./dev test [OPTION]... [CTEST ARGUMENT]...   with any, such as -R relay, no linters run
#
#   --threads   with ThreadSanitizer, in build/threads; by default, the tests of live traffic
#   --newest    on PostgreSQL 18, RabbitMQ 4 and librdkafka 2.14, from conda-forge
#   --oldest    on PostgreSQL 14, from conda-forge
source "$(dirname "$0")/../lib/dev.sh"
source scripts/lib/versions.sh

build=build/test
argument_count=$#
while [[ ${1:-} =~ ^--(threads|newest|oldest)$ ]]; do
    case $1 in
    --threads) build=build/threads ;;
    --newest) use_newest ;;
    --oldest) use_postgres 14 ;;
    esac
    shift
done
if [[ $build == build/threads ]]; then
    [[ ! -v libraries ]] || die "--threads cannot see the locks of the librdkafka of --newest"
    export TSAN_OPTIONS="suppressions='$checkout/tests/threads/suppressions.txt'"
    (($#)) || set -- -R 'end_to_end_(dead|trans)|_(running|routes|pacing|ui)_test|resilience_outage'
fi

need_all_packages

step build
configure_for_tests $build
ninja -C $build

lint=0
if ((argument_count == 0)); then ./dev lint || lint=$?; fi

step servers
use_scratch
start_servers "$scratch" postgres kafka rabbitmq
eval "$(test_variables "$scratch")"

step tests
ctest --test-dir $build --output-on-failure --no-tests=error -j3 "$@"
((lint == 0)) || die "the tests passed, but the linters did not: see above"
