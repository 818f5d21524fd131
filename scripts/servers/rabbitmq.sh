#!/bin/bash
# A throwaway RabbitMQ on loopback: rabbitmq.sh ACTION DIR
#
#   start    make it if DIR is new, start it, and print its URL
#            --secure                 also listen on DIR/tls_port, for clients with a certificate
#            --certificate-name NAME  the same, with a server certificate for another name
#            --plugins NAME,...       more plugins; rabbitmq_management uses DIR/management_port
#            --joins DIR              form a cluster with that node, and use its epmd
#            --set NAME=VALUE         a line for rabbitmq.conf
#   ctl      run rabbitmqctl with the remaining arguments
#   stop, crash, freeze, thaw         `crash node` leaves epmd running, for the rest of a cluster
#
# TXBOX_TEST_RABBITMQ_PREFIX picks an installation other than the system's, such as a conda one.
source "$(dirname "$0")/../lib/server.sh"

process=rabbitmq
# The commands on PATH are wrappers that switch to the system's own node and user.
bin=/usr/lib/rabbitmq/bin
if [[ -n ${TXBOX_TEST_RABBITMQ_PREFIX-} ]]; then
    bin=$TXBOX_TEST_RABBITMQ_PREFIX/lib/rabbitmq/sbin
    PATH=$TXBOX_TEST_RABBITMQ_PREFIX/bin:$PATH
fi

# The node has an epmd of its own, so that it shares nothing and leaves nothing behind.
use_node() {
    local node=txbox@localhost
    if [[ -f has_joined || -v option[joins] ]]; then node=txbox$(port)@localhost; fi
    ERL_EPMD_PORT=$(port epmd_port)
    RABBITMQ_DIST_PORT=$(port distribution_port)
    export ERL_EPMD_PORT RABBITMQ_DIST_PORT HOME=$dir LC_ALL=C.UTF-8 \
        ERL_EPMD_ADDRESS=127.0.0.1 \
        ERL_AFLAGS='-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}' \
        RABBITMQ_CTL_DIST_PORT_MIN=9700 RABBITMQ_CTL_DIST_PORT_MAX=9799 \
        RABBITMQ_NODENAME=$node \
        RABBITMQ_CONF_ENV_FILE=$dir/rabbitmq-env.conf \
        RABBITMQ_CONFIG_FILE=$dir/rabbitmq.conf \
        RABBITMQ_ADVANCED_CONFIG_FILE=$dir/advanced.config \
        RABBITMQ_ENABLED_PLUGINS_FILE=$dir/enabled_plugins \
        RABBITMQ_MNESIA_BASE=$dir/data RABBITMQ_LOG_BASE=$dir/data RABBITMQ_LOGS=- \
        RABBITMQ_SCHEDULER_BIND_TYPE=u RABBITMQ_SCHEDULER_BUSY_WAIT_THRESHOLD=none
}

tls_settings() {
    cat <<END
listeners.ssl.1 = 127.0.0.1:$(port tls_port)
ssl_options.cacertfile = $dir/certs/ca.crt
ssl_options.certfile = $dir/certs/server.crt
ssl_options.keyfile = $dir/certs/server.key
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = true
END
}

create() {
    local plugins=${option[plugins]-}
    echo "[rabbitmq_consistent_hash_exchange${plugins:+,$plugins}]." >enabled_plugins
    {
        echo "listeners.tcp.1 = 127.0.0.1:$(port)"
        if is_secure; then tls_settings; fi
        if [[ $plugins == *management* ]]; then
            echo 'management.tcp.ip = 127.0.0.1'
            echo "management.tcp.port = $(port management_port)"
        fi
        print_settings
    } >rabbitmq.conf
    if [[ -v option[joins] ]]; then cp "${option[joins]}"/{epmd_port,.erlang.cookie} .; fi
    echo "amqp://guest:guest@127.0.0.1:$(port)" >url
}

join_cluster() {
    "$bin/rabbitmqctl" --quiet stop_app
    "$bin/rabbitmqctl" --quiet join_cluster txbox@localhost
    "$bin/rabbitmqctl" --quiet start_app
    touch has_joined
}

run() {
    use_node
    if [[ $RABBITMQ_NODENAME == txbox@* ]]; then
        launch epmd epmd
        await epmd port_is_in_use "$ERL_EPMD_PORT"
    fi
    launch rabbitmq "${unsynced[@]}" "$bin/rabbitmq-server"
    await rabbitmq grep -q 'Server startup complete' rabbitmq.log
    if [[ -v option[joins] && ! -f has_joined ]]; then join_cluster >&2; fi
}

action_stop() {
    stop_process rabbitmq
    crash_process epmd
}

action_crash() {
    crash_process rabbitmq
    [[ ${1-} == node ]] || crash_process epmd
}

action_ctl() {
    use_node
    exec "$bin/rabbitmqctl" --quiet "$@"
}

serve "$@"
