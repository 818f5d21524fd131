#!/bin/bash
# Install what is missing, build with sanitizers, lint, and run the tests.
#
#   ./dev test [OPTION]... [CTEST ARGUMENT]...   with any, such as -R relay, no linters run
#
#   --quick     only the short tests of each part, for use between commits
#   --threads   with ThreadSanitizer, in build/threads; by default, the tests of live traffic
#   --newest    on PostgreSQL 18, RabbitMQ 4 and librdkafka 2.14, from conda-forge
#   --oldest    on PostgreSQL 14, from conda-forge
source "$(dirname "$0")/../lib/dev.sh"
source scripts/lib/versions.sh

build=build/test
argument_count=$#
selection=()
while [[ ${1:-} =~ ^--(quick|threads|newest|oldest)$ ]]; do
    case $1 in
    --quick) selection+=(--label-regex quick) ;;
    --threads) build=build/threads ;;
    --newest) use_newest ;;
    --oldest) use_postgres 14 ;;
    esac
    shift
done
if [[ $build == build/threads ]]; then
    [[ ! -v libraries ]] || die "--threads cannot see the locks of the librdkafka of --newest"
    export TSAN_OPTIONS="suppressions='$checkout/tests/threads/suppressions.txt'"
    (($#)) || selection+=(--label-regex threads)
fi

# Prints the build targets that the selected tests need.
targets() {
    if ((${#selection[@]} == 0)); then echo all && return; fi
    ctest --test-dir $build --show-only=json-v1 "${selection[@]}" | jq --raw-output '.tests[].name'
}

# The linters take only the time that the tests leave idle. Linux may share time out by session
# first, and `nice` alone counts only within one.
start_linters() {
    # shellcheck disable=SC2016 # for the inner shell to expand
    launch "$scratch/lint" nice -n 19 bash -c '
        { echo 19 >/proc/self/autogroup; } 2>/dev/null
        ./dev lint --shallow && touch "$0"' "$scratch/lint.passed"
}

need_all_packages
use_scratch

step build
# Meanwhile, as the first start of Kafka waits for a download.
TXBOX_TEST_NO_SYNC=1 launch_servers "$scratch" postgres kafka rabbitmq
built=true
configure_for_tests $build && targets | each ninja -C $build || built=false
if $built && ((argument_count == 0)); then start_linters; fi

step servers
await_servers # even if the build failed, or one might start after the others have been ended
$built || die "the build failed"
eval "$(test_variables "$scratch")"

step tests
failed=()
# Most tests mostly wait, so more run than there are cores.
ctest --test-dir $build --output-on-failure --no-tests=error -j$(($(nproc) > 1 ? 6 : 3)) \
    "${selection[@]}" "$@" || failed+=(tests)

if ((argument_count == 0)); then
    step linters
    until has_ended "$scratch/lint"; do sleep 0.5; done
    cat "$scratch/lint.log"
    [[ -e $scratch/lint.passed ]] || failed+=(linters)
fi
((${#failed[@]} == 0)) || die "failed: ${failed[*]}; see above"
