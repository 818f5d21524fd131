/* The three outside services. Each function makes one call, and takes a `payment`. */
#pragma once

#include <txbox.h>

typedef struct {
    txbox_tx *tx;
    const char *id, *account, *currency;
    int64_t cents;
} payment;

/* gRPC at RISK_URL. A payment that is not approved is a refusal. */
txbox_call_outcome ask_risk(txbox_call *call, void *argument);

/* HTTP at RATES_URL. The reply is a number. */
txbox_call_outcome fetch_rate(txbox_call *call, void *argument);

/* HTTP at GATEWAY_URL, which honours Idempotency-Key. The reply is a receipt. */
txbox_call_outcome charge_card(txbox_call *call, void *argument);
