#!/bin/bash
# Builds txbox 0.1.0 from the git history, once, and ledger_program.c against it.
# Prints the folder that holds `txbox` and `ledger`.
source "$(dirname "$0")/../../scripts/lib/base.sh"
source "$checkout/scripts/lib/release.sh"

ledger=$checkout/tests/upgrade/ledger_program.c
release=$cache/release-$released_commit
programs=$release/programs-$(sha256sum <"$ledger" | cut -c1-12)

build_release() {
    rm -rf "$release"
    unpack_release "$release/source"
    cmake -S "$release/source" -B "$release/build" -G Ninja -DCMAKE_BUILD_TYPE=None \
        -DCMAKE_C_FLAGS=-O0 -DTXBOX_INSTALL=OFF -DTXBOX_EXAMPLES=OFF
    ninja -C "$release/build" -j "$(nproc)" txbox_cli libtxbox.so
    touch "$release/built"
}

build_programs() {
    mkdir -p "$programs"
    ln -sf "$release/build/txbox" "$programs/txbox"
    cc "$ledger" -o "$programs/ledger" -I "$release/source/include" \
        -L "$release/build" -Wl,-rpath,"$release/build" -ltxbox
}

mkdir -p "$cache"
exec 9>"$release.lock"
flock 9
[[ -e $release/built ]] || build_release >&2
# It no longer loads once the system's libraries have moved on.
"$release/build/txbox" --help &>/dev/null || build_release >&2
[[ -x $programs/ledger ]] || build_programs >&2
echo "$programs"
