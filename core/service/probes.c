#include "core/service/probes.h"

#include "core/base/memory.h"
#include "core/base/metrics.h"
#include "core/service/health.h"

static const struct {
    const char *path;
    txbox_probe probe;
} probes[] = {
    {"/startupz", TXBOX_PROBE_STARTED},
    {"/readyz", TXBOX_PROBE_READY},
    {"/livez", TXBOX_PROBE_LIVE},
};

static unsigned answer(txbox_monitor *monitor, const char *path, txbox_buffer *body)
{
    if (strcmp(path, "/metrics") == 0) {
        txbox_metrics_print(txbox_monitor_metrics(monitor), body);
        return 200;
    }
    for (size_t i = 0; i < TXBOX_LENGTH(probes); i++) {
        if (strcmp(path, probes[i].path) != 0)
            continue;
        if (!txbox_monitor_probe(monitor, probes[i].probe, body))
            return 503;
        txbox_buffer_printf(body, "ok\n");
        return 200;
    }
    txbox_buffer_printf(body, "try /metrics, /startupz, /readyz or /livez\n");
    return 404;
}

void txbox_probes_answer(txbox_http_call *call, const txbox_http_request *request, void *monitor)
{
    txbox_buffer body = {0};
    unsigned status = answer(monitor, request->path, &body);
    txbox_http_reply(call, status, "text/plain; version=0.0.4; charset=utf-8",
                     txbox_buffer_bytes(&body), NULL);
    txbox_buffer_free(&body);
}
