#!/bin/bash
# Run clang-format, shellcheck, clang-tidy and every program in scripts/lint.
#
#   ./dev lint [FILE]...   with files or folders, only the first three and only on those
#   ./dev lint --shallow   the analyzer gives up sooner on a function with very many paths
#
# clang-tidy leaves out a file that has passed, until it or a header that it reads changes.
source "$(dirname "$0")/../lib/dev.sh"

tidy_options=()
if [[ ${1-} == --shallow ]]; then
    tidy_options=(--extra-arg={-Xclang,-analyzer-config,-Xclang,max-nodes=20000})
    shift
fi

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
    local build=build/test records
    # Not configured again for nothing: the tests may be using it.
    [[ -f $build/build.ninja ]] || configure_for_tests $build || return
    ninja -C $build build.ninja >/dev/null || return
    ninja -C $build -t targets all | grep -o '^generated/[^:]*' |
        each ninja -C $build >/dev/null
    mkdir -p build/lint
    jq 'unique_by(.file)' $build/compile_commands.json >build/lint/compile_commands.json
    records=build/lint/passed/$(rules | sha256sum | cut -c1-12)
    mkdir -p "$records"
    jq --raw-output '.[].file' build/lint/compile_commands.json | each realpath -m --relative-to . |
        { grep -Fx -f <(echo "$files") || true; } |
        each -I FILE --max-procs "$(nproc)" bash scripts/lib/tidy.sh "$records" FILE \
            "${tidy_options[@]}" 2>&1 | { grep -v ' generated\.$' || true; }
}

# All that decides clang-tidy's verdict, other than the code.
rules() {
    clang-tidy --version
    cat .clang-tidy
    echo "${tidy_options[@]}"
    jq --raw-output '.[].command | sub(" -o .*"; "")' build/lint/compile_commands.json | sort -u
}

need_all_packages
files=$(project_files "$@")
[[ -n $files ]] || die "no file of the project matches: $*"

check formatting
check shell_scripts
check static_analysis
if (($# == 0)); then
    for linter in scripts/lint/*; do
        if [[ -f $linter && -x $linter ]]; then check "$linter"; fi
    done
fi
((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
