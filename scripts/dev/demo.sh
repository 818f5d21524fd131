#!/bin/bash
# Run the example shop on a throwaway PostgreSQL and broker.
#
#   ./dev demo         through RabbitMQ
#   ./dev demo kafka   through Kafka
source "$(dirname "$0")/../lib/dev.sh"

broker=${1:-rabbitmq}
[[ $broker =~ ^(kafka|rabbitmq)$ ]] || die "the broker is kafka or rabbitmq, not '$broker'"
need_packages build postgres "$broker"

step "Building."
./dev build txbox_cli shop

step "Starting postgres and $broker."
use_scratch
start_servers "$scratch" postgres "$broker"
if [[ $broker == kafka ]]; then
    for topic in orders invoices; do scripts/servers/kafka.sh topic "$scratch/kafka" $topic; done
fi

# Settings meant for some real system must not reach the demo.
unset "${!TXBOX_@}"
TXBOX_DATABASE_URL=$(new_database "$scratch" shop)
TXBOX_BROKER_URL=$(<"$scratch/$broker/url")
export TXBOX_DATABASE_URL TXBOX_BROKER_URL
examples/shop/story.sh "$PWD/build/release"
