/* What an inspection reports, as lines of "ok|warning|problem SUBJECT: TEXT". */
#pragma once

#include "tests/broker/harness.h"

/* Of these topics, with claims that last 15 days. */
const char *findings_on(const txbox_settings *settings, const char *const *topics);

const char *findings_on_consumer(const txbox_settings *settings, const char *consumer);
