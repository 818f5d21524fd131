/* Options that last until the test ends. */
#pragma once

#include "core/base/settings.h"

txbox_options *new_options(void);
void set_option(txbox_options *options, const char *name, const char *value);
txbox_settings process_settings(txbox_options *options);
