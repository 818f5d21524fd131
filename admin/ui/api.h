/* The dashboard's requests. Each is one call to the code that the CLI runs. */
#pragma once

#include "admin/ui/samples.h"
#include "core/base/error.h"

/* Answers the request `name` on a connection of its own. `changes` says that it came as a POST;
 * only then can it change anything. The caller frees `answer`. */
txbox_code txbox_ui_api(const txbox_settings *settings, txbox_samples *samples, const char *name,
                        bool changes, json_t *query, json_t **answer, txbox_error *err);
