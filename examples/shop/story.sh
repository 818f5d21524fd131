#!/bin/bash
# Runs the shop and tells what happens. Exits 0 only if the totals agree at the end.
#
#   story.sh BUILD_DIR
#
# TXBOX_DATABASE_URL names an empty database, and TXBOX_BROKER_URL a broker that nobody else uses.
# On Kafka, the topics `orders` and `invoices` must exist.
set -euo pipefail

PATH=${1:?give the build folder}:$1/examples/shop:$PATH
logs=$(mktemp -d)

finish() {
    local status=$?
    jobs -p | xargs --no-run-if-empty kill 2>/dev/null || true
    wait
    if ((status != 0)); then tail -v -n 20 "$logs"/* >&2; fi
    rm -r "$logs"
}
trap finish EXIT

tell() {
    printf '\n== %s\n' "$*"
}

show() {
    echo "\$ $*"
    "$@"
}

start() {
    echo "\$ $* &"
    "$@" &>"$logs/$1" &
}

table() {
    psql --no-psqlrc --quiet --set ON_ERROR_STOP=1 --pset footer=off "$TXBOX_DATABASE_URL" "$@"
}

value() {
    table --tuples-only --no-align --command "$1"
}

check() {
    [[ $(value "SELECT $1") == t ]] || { echo "Not true: $1" >&2 && exit 1; }
}

wait_until() {
    local deadline=$((SECONDS + 90))
    until [[ $(value "SELECT $1") == t ]] || ((SECONDS > deadline)); do sleep 0.1; done
    check "$1"
}

wait_for_receipts() {
    wait_until "count(*) >= $1 FROM shop.receipts"
}

totals() {
    table --command "
        SELECT 'ordered' AS stage, count(*), sum(cents) AS cents FROM shop.orders UNION ALL
        SELECT 'invoiced', count(*), sum(cents) FROM shop.invoices UNION ALL
        SELECT 'receipts', count(*), sum(cents) FROM shop.receipts"
}

open_the_shop() {
    tell "A relay, and two consumers: billing turns orders into invoices, and receipts follows it."
    table --file "$(dirname "$0")/schema.sql"
    show txbox migrate
    start txbox relay
    start shop-billing --retry-max-attempts 3
    start shop-receipts
}

orders_flow() {
    local customer
    tell "Orders flow. Each is saved and published in one transaction, keyed by its customer."
    for customer in ada:DE bo:FR cy:NL; do
        show shop-order "${customer%:*}" "${customer#*:}" 1999 500 4250
    done
    wait_for_receipts 9
    totals
}

a_duplicate_is_skipped() {
    tell "Order 1 is sent a second time, as after a crash. Ada's next order follows it."
    value "SELECT 'published again: ' || txbox.publish(topic => 'orders', key => customer,
                      type => 'order.placed', id => 'order-' || id, payload => to_jsonb(orders))
           FROM shop.orders WHERE id = 1"
    show shop-order ada DE 700
    wait_until "count(*) > 0 FROM shop.receipts WHERE order_id = 10"
    check "count(*) = 1 FROM shop.invoices WHERE order_id = 1"
    echo "The next order is billed, and order 1 still has one invoice."
}

a_bad_order_holds_only_its_key() {
    tell "Bo orders from a country with no tax rate. Billing tries three times and gives up."
    show shop-order bo NO 9900
    show shop-order bo FR 300
    wait_until "count(*) = 1 FROM txbox.parked WHERE state = 'dead' AND attempts = 3"
    show txbox dlq list --consumer billing

    tell "Bo's second order waits behind the dead letter. Other customers go on."
    show shop-order cy NL 1200
    show shop-order ada DE 80
    wait_for_receipts 12
    check "count(*) = 0 FROM shop.invoices WHERE order_id IN (11, 12)"
    totals
}

the_dead_letter_is_replayed() {
    tell "The tax rate is added, and the dead letter replayed."
    value "INSERT INTO shop.tax_rates VALUES ('NO', 25)"
    show txbox dlq replay --consumer billing --yes --wait
    wait_for_receipts 14
    totals
}

the_totals_agree() {
    local orders='SELECT array_agg((id, cents) ORDER BY id)::text FROM shop.orders' copy
    for copy in invoices receipts; do
        check "($orders) = array_agg((order_id, cents) ORDER BY order_id)::text FROM shop.$copy"
    done
    check "NOT EXISTS (SELECT FROM shop.invoices a JOIN shop.invoices b USING (customer)
                       WHERE a.order_id < b.order_id AND a.number > b.number)"
    echo "The totals agree: every order was billed once, and each customer's in order."
}

open_the_shop
orders_flow
a_duplicate_is_skipped
a_bad_order_holds_only_its_key
the_dead_letter_is_replayed
the_totals_agree
