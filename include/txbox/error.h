/* Errors are values: the code says what to do, the text says why. */
#ifndef TXBOX_ERROR_H
#define TXBOX_ERROR_H

#include "api.h"

/* Every other enum has a thousand to itself, clear of these, and of HTTP and gRPC statuses. */
typedef enum {
    TXBOX_OK = 0,
    TXBOX_INVALID,     /* bad input or settings: correct them */
    TXBOX_UNAVAILABLE, /* a server is down, or the connection was lost: try again later */
    TXBOX_TIMEOUT,     /* no answer by the deadline: the work may or may not have been done */
    TXBOX_DATABASE,    /* PostgreSQL refused a statement: see `sqlstate` */
    TXBOX_SCHEMA,      /* the txbox schema is missing, too old or too new */
    TXBOX_NOT_FOUND,   /* what was named does not exist */
} txbox_code;

/* Owned by the caller. Filled only when a call returns something other than TXBOX_OK. */
typedef struct txbox_error {
    txbox_code code;
    char sqlstate[6]; /* empty unless PostgreSQL raised the error */
    char text[512];
    TXBOX_RESERVED_(8);
} txbox_error;

#endif
