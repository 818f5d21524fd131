#!/bin/bash
# Runs clang-tidy on one file, unless it has passed as it is now: tidy.sh RECORDS FILE [OPTION]...
#
# A pass leaves the checksums of the file and of the project's headers that it read, under RECORDS.
set -euo pipefail

record=$PWD/$1/${2//\//%}
sha256sum --check --status "$record" 2>/dev/null && exit

touch "$record.began"
clang-tidy --quiet -p build/lint "--extra-arg=-Wp,-MMD,$record.d" "${@:3}" "$2"

# Without -r, `read` undoes make's escapes and joins its lines.
# shellcheck disable=SC2162
read -a inputs <"$record.d"
inputs=("${inputs[@]:1}")
edited_meanwhile=$(find "${inputs[@]}" -newer "$record.began")
sha256sum "${inputs[@]}" >"$record.part"
if [[ -z $edited_meanwhile ]]; then mv "$record.part" "$record"; fi
