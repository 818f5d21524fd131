# shellcheck shell=bash
# Installs the Debian packages named in scripts/packages/*.txt.
source "$(dirname "${BASH_SOURCE[0]}")/base.sh"

# Such as debian-12 or ubuntu-24.04.
system_name() (
    # shellcheck disable=SC1091
    source /etc/os-release
    echo "$ID-${VERSION_ID-}"
)

# name_on SYSTEM PACKAGE: what to install there in place of a Debian package, if anything.
name_on() {
    case $1:$2 in
    # Ubuntu's Chromium is a snap, so a browser and driver that are already there are preferred.
    ubuntu-*:chromium) command -v chromedriver >/dev/null || echo chromium-browser ;;
    ubuntu-*:chromium-driver) command -v chromedriver >/dev/null || echo chromium-chromedriver ;;
    # Its default is Java 11, and Kafka needs 17.
    ubuntu-22.04:default-jre-headless) echo openjdk-17-jre-headless ;;
    *) echo "$2" ;;
    esac
}

# One package may stand in for another, as NodeSource's nodejs does for npm.
installed_packages() {
    dpkg-query --show --showformat '${db:Status-Status} ${Package}, ${Provides},\n' |
        sed -n 's/^installed//p' | tr -d '\n'
}

# Debian starts a server's system-wide service when it is installed, and again at each boot. The
# policy file stops the first, and disabling the units that came with this install stops the second.
install_without_services() {
    local policy=/usr/sbin/policy-rc.d before
    enabled_units() {
        systemctl list-unit-files --state enabled --no-legend 2>/dev/null | cut -d' ' -f1 |
            grep -E '^(postgresql|rabbitmq|epmd|pgbouncer|prometheus)' | sort || true
    }
    if [[ ! -e $policy ]]; then
        trap 'rm -f /usr/sbin/policy-rc.d' EXIT
        printf '#!/bin/sh\nexit 101\n' >$policy
        chmod 755 $policy
    fi
    before=$(enabled_units)
    export DEBIAN_FRONTEND=noninteractive
    apt-get -qq update
    apt-get -qq -o DPkg::Lock::Timeout=300 install --yes --no-install-recommends "$@" >/dev/null
    comm -13 <(echo "$before") <(enabled_units) | xargs --no-run-if-empty systemctl --quiet disable
}

# need_packages LIST...: says what is missing from these lists, and installs it.
need_packages() {
    local system installed list package missing=() as_root=()
    command -v dpkg-query >/dev/null ||
        die "needs Debian or Ubuntu; elsewhere, install what scripts/packages names and use CMake"
    system=$(system_name)
    installed=$(installed_packages)
    for list in "$@"; do
        while read -r package; do
            package=$(name_on "$system" "$package")
            [[ -n $package && " ${missing[*]} " != *" $package "* ]] || continue
            [[ $installed == *" $package"[,\ ]* ]] || missing+=("$package")
        done < <(sed 's/#.*//' "$checkout/scripts/packages/$list.txt" | grep -oE '\S+')
    done
    ((${#missing[@]})) || return 0
    say "Installing with apt: ${missing[*]}"
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "that needs root or sudo"
        as_root=(sudo)
    fi
    "${as_root[@]}" bash -euc "$(declare -f install_without_services); install_without_services \"\$@\"" \
        install "${missing[@]}" </dev/null
}

need_all_packages() {
    local lists
    [[ $(system_name) != ubuntu-22.04 ]] ||
        die "the tests need a newer libcurl, Node and psycopg than Ubuntu 22.04 has:" \
            "use Debian 12 or Ubuntu 24.04"
    mapfile -t lists < <(basename -s .txt "$checkout"/scripts/packages/*.txt)
    need_packages "${lists[@]}"
}
