#!/bin/bash
# A throwaway PgBouncer in transaction mode on loopback: pgbouncer.sh ACTION DIR
#
#   start    make it if DIR is new, start it, and print the superuser's URL through it
#            --in-front-of URL   the superuser's URL, as postgres.sh prints it
#            --set NAME=VALUE    a line for pgbouncer.ini
#   stop, crash, freeze, thaw
#
# Every database and role is passed through. Only the superuser needs a password.
source "$(dirname "$0")/../lib/server.sh"

process=pgbouncer

create() {
    [[ ${option[in-front-of]:-} =~ ^postgres://([^:]+):([^@]+)@([^:]+):([0-9]+)/ ]] ||
        die "give --in-front-of postgres://USER:PASSWORD@HOST:PORT/"
    local user=${BASH_REMATCH[1]} password=${BASH_REMATCH[2]}
    local server="host=${BASH_REMATCH[3]} port=${BASH_REMATCH[4]}"
    mkdir -p data
    echo "\"$user\" \"$password\"" >data/users
    printf 'host all %s 127.0.0.1/32 %s\n' "$user" scram-sha-256 all trust >data/hba
    cat >data/pgbouncer.ini <<END
[databases]
* = $server
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $(port)
unix_socket_dir =
pool_mode = transaction
server_round_robin = 1
server_login_retry = 1
max_client_conn = 400
auth_type = hba
auth_hba_file = $dir/data/hba
auth_file = $dir/data/users
auth_user = $user
$(print_settings)
END
    hand_over data
    echo "postgres://$user:$password@127.0.0.1:$(port)/postgres" >url
}

run() {
    launch pgbouncer "${unprivileged[@]}" pgbouncer "$dir/data/pgbouncer.ini"
    await pgbouncer grep -q 'process up' pgbouncer.log
}

serve "$@"
