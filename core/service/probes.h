#pragma once

#include "core/http/server.h"

/* Answers /metrics, /startupz, /readyz and /livez for a txbox_monitor. */
void txbox_probes_answer(txbox_http_call *call, const txbox_http_request *request, void *monitor);
