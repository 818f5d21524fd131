#pragma once

#include "core/base/error.h"

#include <string.h>

/* Turns what a schema function raised for the operator into TXBOX_NOT_FOUND or TXBOX_INVALID. */
static inline txbox_code txbox_refusal_of(txbox_code rc, txbox_error *err)
{
    if (rc == TXBOX_DATABASE && strcmp(err->sqlstate, "P0002") == 0) /* no_data_found */
        err->code = rc = TXBOX_NOT_FOUND;
    if (rc == TXBOX_DATABASE && strcmp(err->sqlstate, "22023") == 0) /* invalid_parameter_value */
        err->code = rc = TXBOX_INVALID;
    return rc;
}
