#pragma once

#include "support/test.h"

/* Makes a role with that duty, and returns its URL. */
const char *url_as(fixture *f, const char *duty);
