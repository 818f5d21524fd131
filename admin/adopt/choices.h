/* The flags that a table was adopted with, kept as its trigger function's comment. Adopting it
 * again without one would otherwise change every id, or move every key to another partition. */
#pragma once

#include "admin/adopt/adoption.h"

#include <jansson.h>

/* JSON text. Caller frees. */
char *txbox_choices_print(const txbox_adoption *wanted);

/* Fills in what `wanted` leaves open, with strings borrowed from `earlier`, which may be NULL. */
void txbox_choices_inherit(txbox_adoption *wanted, const json_t *earlier);
