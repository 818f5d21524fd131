/* Keeps a route's numbering in the database, so that each term goes on from the last. */
#pragma once

#include "relay/sender.h"

/* At the start of a term: makes its numbering, and gives that to the sink. */
txbox_code txbox_streams_load(txbox_term *term, txbox_sender *sender, txbox_error *err);

/* Part of a checkpoint. */
void txbox_streams_queue_save(txbox_term *term);
