/* What only the management API can show of a queue: its type, arguments and policies. */
#pragma once

#include "core/broker/driver.h"

/* Reports each that would undo a promise. False if the API is silent, and not worth asking again.
 */
bool txbox_policies_inspect(const txbox_settings *settings, const txbox_inspection *inspection,
                            const char *queue, const char *subject);
