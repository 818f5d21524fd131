#pragma once

#include <libpq-fe.h>

typedef struct {
    const char *account;
    const char *idempotency_key;
    long long cents;
    const char *currency;
} order;

typedef struct {
    int status;
    char body[256];
    int retry_after_s;
} response;

/* An error response. With `retry_after_s` 0, it has no Retry-After. */
response refuse(int status, const char *why, int retry_after_s);

/* Creates the order's payment, once, however often it is asked. */
response accept_order(PGconn *db, const order *o);
