# shellcheck shell=bash
# Versions other than the system's, from conda-forge.
source "$(dirname "${BASH_SOURCE[0]}")/base.sh"

# conda_prefix PACKAGE=VERSION: installs it once, by itself, and prints where.
conda_prefix() {
    local home=$cache
    # Under root, PostgreSQL runs as another user, who cannot enter root's home.
    if ((EUID == 0)); then home=/var/cache/txbox; fi
    local prefix=$home/conda/${1/=/-}
    if [[ ! -e $prefix/complete ]]; then
        command -v micromamba >/dev/null || die "other versions need micromamba on PATH"
        say "Installing $1 from conda-forge into $prefix"
        rm -rf "$prefix"
        micromamba create --quiet --yes --prefix "$prefix" --override-channels \
            --channel conda-forge "$1" >&2 || die "could not install $1"
        touch "$prefix/complete"
    fi
    echo "$prefix"
}

use_postgres() {
    TXBOX_TEST_POSTGRES_PREFIX=$(conda_prefix "postgresql=$1")
    export TXBOX_TEST_POSTGRES_PREFIX
    PATH=$TXBOX_TEST_POSTGRES_PREFIX/bin:$PATH # pg_dump refuses a server newer than itself
}

use_newest() {
    use_postgres 18
    TXBOX_TEST_RABBITMQ_PREFIX=$(conda_prefix rabbitmq-server=4.2)
    export TXBOX_TEST_RABBITMQ_PREFIX
    # The build has programs look here first. With conda's libcurl, each would print a warning.
    libraries=$(conda_prefix librdkafka=2.14)/lib
    rm -f "$libraries"/libcurl.so*
}
