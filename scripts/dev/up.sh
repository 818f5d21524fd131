#!/bin/bash
# Start PostgreSQL, Kafka and RabbitMQ, and print the variables to export.
#
#   eval "$(./dev up)"         TXBOX_BROKER_URL names RabbitMQ
#   eval "$(./dev up kafka)"   it names Kafka
#
# They run until ./dev down. Running this again restarts any that stopped.
source "$(dirname "$0")/../lib/dev.sh"

broker=${1:-rabbitmq}
[[ $broker =~ ^(kafka|rabbitmq)$ ]] || die "the broker is kafka or rabbitmq, not '$broker'"
need_packages postgres kafka rabbitmq

if [[ ! -O .scratch/servers ]]; then
    mkdir -p .scratch
    ln -sfn "$(new_scratch)" .scratch/servers
fi
servers=$(readlink .scratch/servers)
start_servers "$servers" postgres kafka rabbitmq
[[ -s $servers/database_url ]] || new_database "$servers" dev >"$servers/database_url"

echo "export TXBOX_DATABASE_URL=$(<"$servers/database_url")"
echo "export TXBOX_BROKER_URL=$(<"$servers/$broker/url")"
test_variables "$servers"
