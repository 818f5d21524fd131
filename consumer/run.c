/* Starting a consumer's parts in order, and stopping them. */
#include "consumer/admission.h"
#include "consumer/forward.h"
#include "consumer/housekeeper.h"
#include "consumer/identifier.h"
#include "consumer/intake.h"
#include "consumer/ruling.h"
#include "core/base/log.h"
#include "core/broker/inspect.h"
#include "core/service/holder.h"
#include "core/store/connect.h"
#include "core/store/schema.h"

enum { CONFIGURED_POLL_US = 2000 };

static bool is_worth_waiting_out(const txbox_error *err)
{
    return txbox_is_outage(err->code) || txbox_error_classify(err) == TXBOX_ERROR_CONTENTION;
}

/* Leaves `suspects` NULL if the consumer is stopped first. */
static txbox_code await_database(txbox_consumer *consumer, const txbox_settings *settings,
                                 txbox_health *health, txbox_db *db, txbox_suspects **suspects,
                                 txbox_error *err)
{
    while (!consumer->is_stopping) {
        if (txbox_schema_connect(db, err) == TXBOX_OK &&
            txbox_consumer_admit(consumer, settings, db, err) == TXBOX_OK &&
            txbox_consumer_register(consumer, db, err) == TXBOX_OK &&
            txbox_holder_load(&consumer->holder, db, settings, consumer->name, consumer->first_name,
                              err) == TXBOX_OK &&
            txbox_suspects_load(suspects, consumer, db, err) == TXBOX_OK)
            break;
        if (!is_worth_waiting_out(err))
            return err->code;
        txbox_waker_sleep_us(&consumer->waker, txbox_health_failed(health, err) * 1000);
    }
    return TXBOX_OK;
}

/* Takes over `db`. */
static txbox_code consume(txbox_intake_parts parts, const txbox_settings *settings, txbox_db *db,
                          txbox_suspects *suspects, txbox_error *err)
{
    txbox_consumer *consumer = parts.consumer;
    txbox_waker parking_changed;
    txbox_waker_init(&parking_changed);
    atomic_bool is_behind = true;
    txbox_meters_init(&(txbox_meters){0}, consumer);

    txbox_watchdog *watchdog = txbox_watchdog_start(settings, consumer->name, suspects);
    consumer->identify.identifier = txbox_identifier_new(consumer, settings, suspects, watchdog);
    parts.pool = txbox_workers_new(consumer, suspects, watchdog, &parking_changed);
    parts.housekeeper = &parking_changed;
    parts.is_behind = &is_behind;
    txbox_housekeeper *keeper =
        txbox_housekeeper_start(consumer, db, parts.pool, &parking_changed, &is_behind);
    txbox_forwarder *forwarder =
        settings->dead_letter_topic != NULL ? txbox_forwarder_start(consumer) : NULL;

    txbox_log_context context = {.consumer = consumer->name};
    txbox_log(TXBOX_LOG_INFO, "consumer.started", &context, "instance %s of txbox %s",
              txbox_service_name(parts.service), txbox_version());
    txbox_code rc = txbox_intake_run(&parts, err);

    txbox_forwarder_stop(forwarder);
    txbox_housekeeper_stop(keeper);
    txbox_workers_free(parts.pool);
    txbox_identifier_free(consumer->identify.identifier);
    consumer->identify.identifier = NULL;
    txbox_watchdog_stop(watchdog);
    txbox_waker_destroy(&parking_changed);
    txbox_log(TXBOX_LOG_INFO, "consumer.stopped", &context, "all that had started is finished");
    return rc;
}

static txbox_code serve(txbox_intake_parts parts, const txbox_settings *settings, txbox_error *err)
{
    txbox_consumer *consumer = parts.consumer;
    txbox_suspects *suspects = NULL;
    txbox_db *db = txbox_db_new(settings, "txbox housekeeper");
    txbox_code rc = await_database(consumer, settings, parts.health, db, &suspects, err);
    while (rc == TXBOX_OK && !consumer->is_stopping && !txbox_service_is_configured(parts.service))
        txbox_waker_sleep_us(&consumer->waker, CONFIGURED_POLL_US);

    if (rc == TXBOX_OK && !consumer->is_stopping)
        rc = consume(parts, settings, db, suspects, err);
    else
        txbox_db_free(db);
    txbox_suspects_free(suspects);
    return rc;
}

static void stop(void *consumer)
{
    txbox_consumer_stop(consumer);
}

txbox_code txbox_consumer_run(txbox_consumer *consumer, txbox_error *err)
{
    err = TXBOX_ERROR_OR_SPARE(err);
    txbox_settings settings;
    txbox_settings_resolve(&settings, consumer->options, TXBOX_SCOPE_PROCESS, NULL);
    txbox_intake_parts parts = {.consumer = consumer,
                                .health = txbox_health_new(consumer->monitor, "intake")};
    txbox_pool *pool = txbox_pool_new(&settings, "txbox heartbeat", TXBOX_SERVICE_CONNECTIONS, 1);
    txbox_code rc = txbox_consumer_prepare(consumer, err);
    if (rc == TXBOX_OK)
        rc = txbox_connect_check(&settings, err);
    if (rc == TXBOX_OK)
        rc = txbox_broker_check_settings(&settings, err);
    if (rc == TXBOX_OK)
        rc = txbox_service_start(&parts.service, consumer->options, consumer->name,
                                 consumer->monitor, pool, stop, consumer, err);
    if (rc == TXBOX_OK)
        rc = serve(parts, &settings, err);
    rc = txbox_service_stop(parts.service, rc, err);
    txbox_pool_free(pool);
    txbox_health_free(parts.health);
    return rc;
}

void txbox_consumer_stop(txbox_consumer *consumer)
{
    consumer->is_stopping = true;
    txbox_waker_wake(&consumer->waker);
}
