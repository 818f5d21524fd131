# shellcheck shell=bash
# The last release, txbox 0.1.0, from the git history.
source "$(dirname "${BASH_SOURCE[0]}")/base.sh"

released_commit=7375eb9

# unpack_release FOLDER
unpack_release() {
    # In a container, the checkout often belongs to another user.
    local git=(git -c safe.directory="$checkout" -C "$checkout")
    "${git[@]}" cat-file -e "$released_commit^{commit}" ||
        die "this needs commit $released_commit, which is txbox 0.1.0; run it in a git clone" \
            "with the whole history (git fetch --unshallow)"
    mkdir -p "$1"
    "${git[@]}" archive "$released_commit" | tar -x -C "$1"
}
