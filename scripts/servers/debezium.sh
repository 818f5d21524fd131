#!/bin/bash
# A throwaway Kafka Connect with Debezium, on loopback: debezium.sh ACTION DIR
#
#   start    make it if DIR is new, start it, and print the URL of its REST API
#            --brokers URL       kafka://HOST:PORT
#            --in-front-of URL   postgres://USER:PASSWORD@HOST:PORT/DATABASE, for a superuser of a
#                                server with wal_level=logical
#            --set NAME=VALUE    a line for the worker's properties, such as producer.linger.ms=5
#   capture  send the inserts of the table public.NAME, named next, through the outbox router.
#            Any NAME=VALUE after it is a setting of the connector. Returns once it is streaming.
#   release  delete the connector of the table named next. Its slot stays.
#   stop, crash, freeze, thaw
#
# DEBEZIUM_JAVA_OPTIONS replaces the default options, which favour a quick start over peak speed.
source "$(dirname "$0")/../lib/server.sh"
source "$checkout/scripts/lib/jars.sh"

process=connect
read -ra java <<<"java ${DEBEZIUM_JAVA_OPTIONS:--Xmx768m -XX:+UseSerialGC -XX:TieredStopAtLevel=1}"
java+=(-XX:-UsePerfData -Djava.net.preferIPv4Stack=true -cp "$(jars_of debezium)/*"
    -Dorg.slf4j.simpleLogger.defaultLogLevel=warn)

create() {
    [[ ${option[brokers]:-} == kafka://* ]] || die "give --brokers kafka://HOST:PORT"
    [[ ${option[in-front-of]:-} =~ ^postgres://([^:]+):([^@]+)@([^:]+):([0-9]+)/(.+) ]] ||
        die "give --in-front-of postgres://USER:PASSWORD@HOST:PORT/DATABASE"
    echo "${option[in-front-of]}" >database_url
    cat >connector.properties <<END
connector.class=io.debezium.connector.postgresql.PostgresConnector
database.user=${BASH_REMATCH[1]}
database.password=${BASH_REMATCH[2]}
database.hostname=${BASH_REMATCH[3]}
database.port=${BASH_REMATCH[4]}
database.dbname=${BASH_REMATCH[5]}
plugin.name=pgoutput
publication.autocreate.mode=filtered
snapshot.mode=no_data
transforms=outbox
transforms.outbox.type=io.debezium.transforms.outbox.EventRouter
END
    cat >worker.properties <<END
bootstrap.servers=${option[brokers]#kafka://}
listeners=http://127.0.0.1:$(port)
plugin.discovery=service_load
offset.storage.file.filename=$dir/offsets
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.storage.StringConverter
$(print_settings)
END
    fetch_jars debezium
    echo "http://127.0.0.1:$(port)" >url
}

# request METHOD PATH [CURL ARGUMENT]...
request() {
    curl --silent --noproxy '*' --fail-with-body --request "$1" "$(<url)/$2" \
        --header 'Content-Type: application/json' "${@:3}"
}

is_up() {
    request GET health >/dev/null
}

run() {
    launch connect "${java[@]}" org.apache.kafka.connect.cli.ConnectStandalone worker.properties
    await connect is_up
}

is_streaming() {
    psql "$(<database_url)" --no-psqlrc --tuples-only --no-align \
        --command 'SELECT slot_name FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid
                   WHERE sent_lsn IS NOT NULL' | grep -qxF "$1"
}

action_capture() {
    local table=${1:?name a table} reply
    reply=$({
        cat connector.properties
        printf '%s\n' {topic.prefix,slot.name,publication.name}="$table" \
            "table.include.list=public.$table" "${@:2}"
    } | jq --raw-input --null-input '[inputs | capture("(?<key>[^=]+)=(?<value>.*)")] | from_entries' |
        request PUT "connectors/$table/config" --data-binary @-) || die "$reply"
    await connect is_streaming "$table"
}

action_release() {
    local reply
    reply=$(request DELETE "connectors/${1:?name a table}") || die "$reply"
}

serve "$@"
