# shellcheck shell=bash
# What the subcommands of ./dev share. They run in the root of the checkout.
source "$(dirname "${BASH_SOURCE[0]}")/base.sh"
source "$checkout/scripts/lib/packages.sh"
source "$checkout/scripts/lib/process.sh"
source "$checkout/scripts/lib/scratch.sh"
cd "$checkout" || exit

step() {
    say $'\n'"== $*"
}

# launch_servers SCRATCH NAME...: begins to start them side by side, each in SCRATCH/NAME.
launch_servers() {
    local name
    starting=()
    for name in "${@:2}"; do
        "scripts/servers/$name.sh" start "$1/$name" >/dev/null &
        starting+=($!)
    done
}

await_servers() {
    local job failed=0
    for job in "${starting[@]}"; do wait "$job" || failed=1; done
    ((!failed)) || die "a server did not start"
}

start_servers() {
    launch_servers "$@"
    await_servers
}

# Prints the variables that lead the tests to the servers in a scratch folder.
test_variables() {
    local name
    for name in postgres kafka rabbitmq; do
        echo "export TXBOX_TEST_${name^^}_URL=$(<"$1/$name/url")"
    done
}

# new_database SCRATCH NAME: makes a database and its owner, who is no superuser. Prints its URL.
new_database() {
    psql --no-psqlrc --quiet "$(<"$1/postgres/url")" --set ON_ERROR_STOP=1 \
        --command "CREATE ROLE $2 LOGIN" --command "CREATE DATABASE $2 OWNER $2" &&
        echo "postgres://$2@127.0.0.1:$(<"$1/postgres/port")/$2"
}

# configure DIR [OPTION]...
configure() {
    cmake -S . -B "$1" -G Ninja --log-level WARNING "${@:2}" >/dev/null
}

# configure_for_tests build/test|build/threads
configure_for_tests() {
    local sanitizer=TXBOX_SANITIZE
    if [[ $1 == build/threads ]]; then sanitizer=TXBOX_SANITIZE_THREADS; fi
    configure "$1" -D$sanitizer=ON -DTXBOX_TESTS=ON -DTXBOX_WERROR=ON \
        -DCMAKE_BUILD_RPATH="${libraries-}"
}

# The project's files, or those under the paths given. Hidden folders and builds are not the project.
project_files() {
    find "${@:-.}" \( -path ./build -o -name node_modules -o -type d -name '.?*' ! -name .ci \) -prune \
        -o -type f -print | each realpath --relative-to . | sort
}

matching() {
    grep -E "$1" || true
}

# Runs a command with the lines of standard input as its last arguments.
each() {
    xargs --no-run-if-empty --delimiter '\n' "$@"
}
