#!/bin/bash
# Inject faults under load, and check that nothing is lost, doubled or reordered.
#
#   ./dev drill [OPTION]... [NAME]
#
#   NAME           a fault from --list, three times, or one of these:
#                    mix           a shuffled deck of faults, up to four at once
#                    lossless      a mix in which no server loses data, so any gap is a false one
#                    each          every fault once, alone, but node_lost, disk_full and those of calls
#                    calls         a mix with calls that are not idempotent, to a gateway that counts them
#                    cluster       a mix on three broker nodes
#                    soak          a mix for 20 minutes, watching memory, descriptors and schema size
#                    dependencies  the tests of failing dependencies
#                  With no name: each, node_lost, disk_full, dependencies, calls and mix.
#   --seed N       picks the faults, their order and their victims; by default at random
#   --broker NAME  kafka or rabbitmq; by default both, in turn
#   --seconds N    go on for this long
#   --rate N       messages a second; by default 3000
#   --list         print the faults
source "$(dirname "$0")/../lib/dev.sh"

declare -A number=([seed]=$((SRANDOM % 1000000)) [seconds]=0 [rate]=3000)
brokers=(kafka rabbitmq)
names=()
while (($#)); do
    case $1 in
    --seed | --seconds | --rate)
        [[ ${2-} =~ ^[1-9][0-9]{0,8}$ ]] || die "$1 needs a number above 0"
        number[${1#--}]=$2 && shift
        ;;
    --broker)
        [[ ${2-} =~ ^(kafka|rabbitmq)$ ]] || die "--broker needs kafka or rabbitmq"
        brokers=("$2") && shift
        ;;
    --list) names+=("$1") ;;
    -*) die "unknown option $1" ;;
    *) names+=("$1") ;;
    esac
    shift
done
((${#names[@]})) || names=(each node_lost disk_full dependencies calls mix)

run=build/drill/tests/drill_run_program
need_all_packages
configure build/drill -DTXBOX_TESTS=ON
ninja -C build/drill --quiet drill_programs

for name in "${names[@]}"; do
    case $name in
    --list) "$run" list ;;
    dependencies) ./dev test -R '^(resilience|payments)_' ;;
    *)
        for broker in "${brokers[@]}"; do
            step "$name on $broker, with seed ${number[seed]}"
            "$run" "$broker" "$name" "${number[seed]}" "${number[seconds]}" "${number[rate]}"
        done
        ;;
    esac
done
