/* The dashboard's server: its page, and who may use it. */
#pragma once

#include "core/base/error.h"
#include "core/base/settings.h"

typedef struct txbox_ui txbox_ui;

txbox_code txbox_ui_start(txbox_ui **ui, const txbox_settings *settings, txbox_error *err);
void txbox_ui_stop(txbox_ui *ui);

/* Where to point a browser. It holds the token, unless that is a setting and so a secret. */
const char *txbox_ui_address(const txbox_ui *ui);
