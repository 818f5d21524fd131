#!/bin/bash
# A throwaway PostgreSQL on loopback: postgres.sh ACTION DIR
#
#   start    make it if DIR is new, start it, and print the superuser's URL
#            --secure                 accept only TLS with a client certificate (DIR/certs)
#            --certificate-name NAME  the same, with a server certificate for another name
#            --standby-of DIR         stream from that server
#            --set NAME=VALUE         a line for postgresql.conf
#   stop, crash, freeze, thaw, promote
#
# The superuser and members of the role needs_password log in by password; others need none.
# TXBOX_TEST_POSTGRES_PREFIX picks an installation other than the system's, such as a conda one.
source "$(dirname "$0")/../lib/server.sh"

process=postgres
bin=$(printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -n 1 | xargs dirname)
if [[ -n ${TXBOX_TEST_POSTGRES_PREFIX-} ]]; then bin=$TXBOX_TEST_POSTGRES_PREFIX/bin; fi

create_primary() {
    openssl rand -hex 12 >password
    "${unprivileged[@]}" "$bin/initdb" --pgdata data --username postgres --auth reject --no-sync \
        --encoding UTF8 --locale C.UTF-8 >initdb.log
    "${unprivileged[@]}" "$bin/postgres" --single -D "$dir/data" postgres >>initdb.log 2>&1 <<END
ALTER ROLE postgres PASSWORD '$(<password)'
CREATE ROLE needs_password
END
}

create_standby() {
    cp "$1/password" password
    "$bin/pg_basebackup" --dbname "$(<"$1/url")" --pgdata data --write-recovery-conf \
        --checkpoint fast --no-sync
}

create() {
    local kind=host check='' query=''
    mkdir -p data
    hand_over data
    if [[ -v option[standby-of] ]]; then create_standby "${option[standby-of]}"; else create_primary; fi
    cat >>data/postgresql.conf <<END
listen_addresses = '127.0.0.1'
port = $(port)
unix_socket_directories = ''
max_connections = 400
dynamic_shared_memory_type = mmap
wal_keep_size = 256MB
END
    if is_secure; then
        cp certs/{ca.crt,server.crt,server.key} data
        printf '%s\n' 'ssl = on' "ssl_ca_file = 'ca.crt'" >>data/postgresql.conf
        kind=hostssl check=clientcert=verify-ca
        query="?sslmode=verify-ca&sslrootcert=$dir/certs/ca.crt"
        query+="&sslcert=$dir/certs/client.crt&sslkey=$dir/certs/client.key"
    fi
    print_settings >>data/postgresql.conf
    cat >data/pg_hba.conf <<END
$kind all,replication postgres,+needs_password 127.0.0.1/32 scram-sha-256 $check
$kind all all 127.0.0.1/32 trust $check
END
    hand_over data
    echo "postgres://postgres:$(<password)@127.0.0.1:$(port)/postgres$query" >url
}

run() {
    # After a crash the lock file names a process that may linger unreaped.
    is_running postgres || rm -f data/postmaster.pid
    launch postgres "${unprivileged[@]}" "${unsynced[@]}" "$bin/postgres" -D "$dir/data"
    await postgres grep -qsE '^(ready|standby) *$' data/postmaster.pid
}

action_stop() {
    stop_process postgres INT
}

action_promote() {
    "${unprivileged[@]}" "$bin/pg_ctl" promote --pgdata "$dir/data" --wait --silent
}

serve "$@"
