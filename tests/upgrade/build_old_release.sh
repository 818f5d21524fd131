#!/bin/bash
# Builds txbox 0.1.0 from the git history, once, and ledger_program.c against it.
# Prints the folder that holds `txbox` and `ledger`.
source "$(dirname "$0")/../../scripts/lib/base.sh"

commit=7375eb9
ledger=$checkout/tests/upgrade/ledger_program.c
release=$cache/release-$commit
programs=$release/programs-$(sha256sum <"$ledger" | cut -c1-12)

# In a container, the checkout often belongs to another user.
in_checkout() {
    git -c safe.directory="$checkout" -C "$checkout" "$@"
}

build_release() {
    in_checkout cat-file -e "$commit^{commit}" ||
        die "the upgrade tests need commit $commit, which is txbox 0.1.0; run them in a git clone" \
            "with the whole history (git fetch --unshallow)"
    rm -rf "$release"
    mkdir -p "$release/source"
    in_checkout archive "$commit" | tar -x -C "$release/source"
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
