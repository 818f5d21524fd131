#!/bin/bash
# Makes throwaway certificates: certificates.sh DIR [SERVER_NAME]
#
#   ca.crt                       signs the next two
#   server.crt, server.key       for SERVER_NAME; by default for localhost and 127.0.0.1
#   client.crt, client.key       for the name txbox
#   stranger.crt, stranger.key   self-signed: nobody trusts it, and it vouches for nobody
source "$(dirname "$0")/../lib/base.sh"

# issue FILE NAME [OPTION]...
issue() {
    local output
    output=$(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 365 \
        -keyout "$1.key" -out "$1.crt" -subj "/CN=$2" "${@:3}" 2>&1) || die "$output"
}

(($#)) || { help_of "$0" >&2 && exit 2; }
name=${2:-localhost}
names=DNS:$name
if [[ $name == localhost ]]; then names+=,IP:127.0.0.1; fi
signed=(-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE)

umask 077
mkdir -p "$1"
cd "$1" || exit
issue ca 'txbox throwaway authority'
issue server "$name" "${signed[@]}" -addext "subjectAltName=$names"
issue client txbox "${signed[@]}"
issue stranger stranger
