/* libtxbox: publish from a PostgreSQL transaction, and apply each message once in another.
 *
 * Build with: cc app.c $(pkg-config --cflags --libs txbox)
 *
 * Rules for the whole library:
 * - A pointer argument is borrowed for the call only, unless its comment says otherwise.
 * - Free functions accept NULL, and `err` may be NULL.
 * - Leave zero whatever you do not set in a struct, as an initialiser does.
 * - No two enums share a value, so one in the place of another is caught.
 * - A handle belongs to one thread at a time, unless its comment says otherwise.
 * - Running out of memory aborts the process. Like any crash, that loses no message.
 */
#ifndef TXBOX_H
#define TXBOX_H

#include "txbox/error.h"
#include "txbox/log.h"
#include "txbox/message.h"
#include "txbox/options.h"
#include "txbox/value.h"

#include "txbox/command.h"
#include "txbox/consumer.h"
#include "txbox/dependency.h"
#include "txbox/publish.h"

#endif
