/* What a relay and a consumer have in common as long-running processes: a row in txbox.instance
 * with a heartbeat, live settings, the parking gauges, and the probes and metrics over HTTP. */
#pragma once

#include "core/service/health.h"
#include "core/store/pool.h"

typedef struct txbox_service txbox_service;

/* The size of a pool that serves nothing else: one for the heartbeat, and one for counting. */
enum { TXBOX_SERVICE_CONNECTIONS = 2 };

/* `consumer` is its name, or NULL for a relay. Fails only on bad settings or a port in use: the
 * database may come later. `options`, `monitor` and `pool` must outlive the service. If the schema
 * becomes too new for this program, the service calls `stop_process` from its own thread. */
txbox_code txbox_service_start(txbox_service **service, txbox_options *options,
                               const char *consumer, txbox_monitor *monitor, txbox_pool *pool,
                               void (*stop_process)(void *user), void *user, txbox_error *err);

/* Its id in txbox.instance. */
const char *txbox_service_id(const txbox_service *service);

/* The instance's name, as `txbox status` shows it. */
const char *txbox_service_name(const txbox_service *service);

/* True once the live settings have been read. Start no work before, or a paused instance would
 * work for a moment each time that it starts. Thread-safe. */
bool txbox_service_is_configured(const txbox_service *service);

/* The size of this consumer's parked messages, as last counted. Thread-safe. */
int64_t txbox_service_parked_bytes(const txbox_service *service);

/* Shows the instance as draining, and fails its readiness probe. Thread-safe. */
void txbox_service_drain(txbox_service *service);

/* Shows the instance as down, and frees it. Returns TXBOX_SCHEMA if it stopped the process, and
 * otherwise `outcome`. */
txbox_code txbox_service_stop(txbox_service *service, txbox_code outcome, txbox_error *err);
