/* Who holds a queue or a consumer group: one consumer of one database. A second would get a share
 * of the messages, which the first would never see. */
#pragma once

#include "core/base/error.h"

enum { TXBOX_HOLDER_ID_SIZE = 12 + 1, TXBOX_HOLDER_NAME_SIZE = 160 };

typedef struct {
    char id[TXBOX_HOLDER_ID_SIZE];     /* in hex; a restore or a promotion keeps it */
    char name[TXBOX_HOLDER_NAME_SIZE]; /* for people: printable ASCII, with no secret */
    bool takes_over;                   /* from any other holder */
} txbox_holder;

/* Says that this `kind` of thing, of this `name`, is held by `other`, which may be empty. Returns
 * TXBOX_INVALID. */
txbox_code txbox_holder_refuse(const txbox_holder *holder, const char *kind, const char *name,
                               const char *other, txbox_error *err);
