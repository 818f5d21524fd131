#!/bin/bash
# Run clang-format, shellcheck, clang-tidy and every program in scripts/lint.
#
#   ./dev lint [FILE]...   with files or folders, only the first three and only on those
source "$(dirname "$0")/../lib/dev.sh"

failed=()
check() {
    step "${1##*/}"
    "$@" || failed+=("${1##*/}")
}

formatting() {
    matching '\.[ch]$' <<<"$files" | each clang-format --dry-run --Werror
}

shell_scripts() {
    matching '\.(ba)?sh$|/prerm$|^dev$|^scripts/lint/[^/]*$|^\.ci/run$' <<<"$files" | each shellcheck
}

# Those of the files that the build compiles. A file in two targets is checked only once.
static_analysis() {
    ninja -C build/test -t targets all | grep -o '^generated/[^:]*' |
        each ninja -C build/test >/dev/null
    mkdir -p build/lint
    jq 'unique_by(.file)' build/test/compile_commands.json >build/lint/compile_commands.json
    jq --raw-output '.[].file' build/lint/compile_commands.json | each realpath -m --relative-to . |
        { grep -Fx -f <(echo "$files") || true; } |
        each --max-args 1 --max-procs "$(nproc)" clang-tidy --quiet -p build/lint 2>&1 |
        { grep -v ' generated\.$' || true; }
}

need_all_packages
files=$(project_files "$@")
[[ -n $files ]] || die "no file of the project matches: $*"
configure_for_tests build/test

check formatting
check shell_scripts
check static_analysis
if (($# == 0)); then
    for linter in scripts/lint/*; do
        if [[ -f $linter && -x $linter ]]; then check "$linter"; fi
    done
fi
((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
