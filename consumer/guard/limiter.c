#include "consumer/guard/limiter.h"

#include "consumer/guard/limiter.sql.h"
#include "core/base/clock.h"
#include "core/base/memory.h"
#include "core/store/row.h"
#include "core/store/trip.h"

#include <math.h>
#include <time.h>
#include <xxhash.h>

enum {
    PATIENCE_US = 250000,
    TENANT_PATIENCE_US = 10000, /* a worker that sleeps for one tenant keeps the others waiting */
    SWEEP_EVERY_US = 5000000,
};

typedef struct {
    txbox_token_bucket tokens; /* unused if the limit is global */
    txbox_waitlist waitlist;
    double per_second; /* that the waitlist's turns were reckoned by */
} bucket;

static txbox_rate rate_of(const txbox_ticket *ticket)
{
    return (txbox_rate){ticket->settings->limit_rate, (double)ticket->settings->limit_burst};
}

static double cost_of(const txbox_ticket *ticket)
{
    return isfinite(ticket->toll.cost) && ticket->toll.cost > 0 ? ticket->toll.cost : 1;
}

static int64_t tenant_of(const txbox_ticket *ticket)
{
    if (!ticket->settings->limit_per_tenant)
        return 0;
    txbox_bytes tenant = ticket->toll.tenant ? txbox_bytes_of(ticket->toll.tenant)
                                             : txbox_tx_message(ticket->tx)->key;
    return (int64_t)XXH3_64bits(tenant.data, tenant.size);
}

static int64_t patience_of(const txbox_ticket *ticket)
{
    int64_t left_us = txbox_time_left_ms(ticket->tx) * 1000;
    if (ticket->is_under_way)
        return left_us / 2;
    return MIN(ticket->settings->limit_per_tenant ? TENANT_PATIENCE_US : PATIENCE_US, left_us / 10);
}

static bucket *lock_bucket(txbox_gate *gate, const txbox_ticket *ticket)
{
    pthread_mutex_lock(&gate->lock);
    bucket *found = txbox_recent_use(&gate->buckets, tenant_of(ticket), sizeof *found);
    if (found->per_second != ticket->settings->limit_rate)
        found->waitlist = (txbox_waitlist){0};
    found->per_second = ticket->settings->limit_rate;
    return found;
}

static int64_t take_locally(txbox_gate *gate, const txbox_ticket *ticket, double cost,
                            int64_t patience_us)
{
    txbox_token_bucket *tokens = &lock_bucket(gate, ticket)->tokens;
    int64_t now_us = txbox_gate_now_us(gate);
    int64_t wait_us = txbox_token_bucket_wait_us(tokens, rate_of(ticket), cost, now_us);
    if (wait_us <= patience_us || cost < 0)
        txbox_token_bucket_take(tokens, rate_of(ticket), cost, now_us);
    pthread_mutex_unlock(&gate->lock);
    return wait_us;
}

static bool sweep_is_due(txbox_gate *gate)
{
    int64_t now_us = txbox_gate_now_us(gate);
    pthread_mutex_lock(&gate->lock);
    bool is_due = now_us >= gate->sweep_at_us;
    if (is_due)
        gate->sweep_at_us = now_us + SWEEP_EVERY_US;
    pthread_mutex_unlock(&gate->lock);
    return is_due;
}

static int64_t take_globally(txbox_gate *gate, const txbox_ticket *ticket, double cost,
                             int64_t patience_us)
{
    txbox_db *db = txbox_tx_side_db(ticket->tx);
    if (db == NULL)
        return -1;
    txbox_rate rate = rate_of(ticket);
    int64_t owner = gate->consumer->owner;
    PGresult *rows = NULL;
    txbox_error err;
    txbox_code rc = TXBOX_OK;
    if (ticket->settings->limit_per_tenant && sweep_is_due(gate))
        rc = txbox_trip_query(db, NULL, &err, sql_sweep_buckets, owner, gate->title,
                              rate.per_second);
    if (rc == TXBOX_OK)
        rc = txbox_trip_query(db, &rows, &err, sql_take_tokens, owner, gate->title,
                              tenant_of(ticket), rate.per_second, txbox_rate_burst(rate), cost,
                              (double)patience_us / 1e6);
    if (rc != TXBOX_OK) {
        txbox_tx_fail(ticket->tx, &err);
        return -1;
    }
    double wait_s = txbox_row_double(rows, 0, 0);
    PQclear(rows);
    return (int64_t)fmin(ceil(wait_s * 1e6), 1e15);
}

/* The wait for the tokens, which are taken if it is within `patience_us`; -1 after an error. */
static int64_t take(txbox_gate *gate, const txbox_ticket *ticket, double cost, int64_t patience_us)
{
    return ticket->settings->limit_global ? take_globally(gate, ticket, cost, patience_us)
                                          : take_locally(gate, ticket, cost, patience_us);
}

static bool would_jump_the_queue(txbox_gate *gate, const txbox_ticket *ticket)
{
    const char *reason = txbox_tx_parked_reason(ticket->tx);
    if (ticket->is_under_way || (reason != NULL && *reason != '\0'))
        return false;
    const txbox_waitlist *waitlist = &lock_bucket(gate, ticket)->waitlist;
    bool others_wait = !txbox_waitlist_is_empty(waitlist, txbox_gate_now_us(gate));
    pthread_mutex_unlock(&gate->lock);
    return others_wait;
}

static txbox_admission give_turn(txbox_gate *gate, txbox_ticket *ticket, int64_t least_us)
{
    double spacing_us = fmin(cost_of(ticket) / ticket->settings->limit_rate * 1e6, 1e15);
    txbox_waitlist *waitlist = &lock_bucket(gate, ticket)->waitlist;
    ticket->wait_us = txbox_waitlist_join(waitlist, least_us, (int64_t)spacing_us,
                                          txbox_gate_now_us(gate), txbox_random());
    pthread_mutex_unlock(&gate->lock);
    txbox_series_add(gate->series.limit_wait, (double)ticket->wait_us / 1e6);
    return TXBOX_RATE_LIMITED;
}

txbox_admission txbox_limiter_take(txbox_gate *gate, txbox_ticket *ticket)
{
    if (ticket->settings->limit_rate <= 0)
        return TXBOX_ADMITTED;
    if (would_jump_the_queue(gate, ticket))
        return give_turn(gate, ticket, 0);

    int64_t patience_us = patience_of(ticket);
    int64_t wait_us = take(gate, ticket, cost_of(ticket), patience_us);
    if (wait_us < 0)
        return TXBOX_ATTEMPT_ENDED;
    if (wait_us > patience_us)
        return give_turn(gate, ticket, wait_us);
    if (wait_us > 0) {
        txbox_series_add(gate->series.limit_wait, (double)wait_us / 1e6);
        struct timespec wait = txbox_timespec(wait_us);
        nanosleep(&wait, NULL);
    }
    return TXBOX_ADMITTED;
}

void txbox_limiter_refund(txbox_gate *gate, const txbox_ticket *ticket)
{
    if (ticket->settings->limit_rate > 0)
        take(gate, ticket, -cost_of(ticket), 0);
}
