#!/bin/bash
# Fuzz the parsers, with the targets in tests/fuzz.
#
#   ./dev fuzz [--seconds N] [NAME]...   each for 60 seconds or N, going on from the last run
#   ./dev fuzz --quick                   a short run from the seeds, with a fixed random seed
#
# An input that fails is saved in build/fuzz. Once the fault is fixed, add it to tests/fuzz/seeds.
source "$(dirname "$0")/../lib/dev.sh"

limit=(-max_total_time=60)
corpus=build/fuzz/corpus
case ${1:-} in
--seconds)
    [[ ${2:-} =~ ^[1-9][0-9]*$ ]] || die "--seconds needs a number"
    limit=(-max_total_time="$2")
    shift 2
    ;;
--quick)
    limit=(-runs=1000 -seed=1)
    corpus=build/fuzz/quick
    rm -rf $corpus
    shift
    ;;
esac
names=("$@")
(($#)) || mapfile -t names < <(basename -s _fuzz.c tests/fuzz/*_fuzz.c)
for name in "${names[@]}"; do
    [[ -f tests/fuzz/${name}_fuzz.c ]] || die "there is no target '$name' in tests/fuzz"
done

need_packages build fuzz
configure build/fuzz -DCMAKE_C_COMPILER=clang -DTXBOX_FUZZ=ON -DTXBOX_EXAMPLES=OFF
ninja -C build/fuzz "${names[@]/%/_fuzz}" >build/fuzz/build.log || die "$(<build/fuzz/build.log)"

failed=()
for name in "${names[@]}"; do
    mkdir -p "$corpus/$name"
    log=build/fuzz/$name.log
    if "build/fuzz/fuzz/${name}_fuzz" "${limit[@]}" -max_len=2048 -timeout=60 -print_funcs=0 \
        -artifact_prefix="build/fuzz/$name-" "$corpus/$name" "tests/fuzz/seeds/$name" &>"$log"; then
        echo "$name: $(tail -n 1 "$log")"
    else
        grep -v '^#[0-9]' "$log" >&2
        failed+=("$name")
    fi
done
((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
