/* What a user does with an installed txbox. */
#pragma once

#include "support/test.h"

#define USER_PROJECT TXBOX_SOURCE_DIR "/tests/packaging/project"

/* Runs a line of bash in the scratch folder. It must succeed; returns standard output. */
const char *shell(fixture *f, const char *format, ...) PRINTF_LIKE(2);

/* Installs the build under test in the scratch folder's usr/. */
void install(fixture *f);

/* Migrates, publishes, relays and applies. Both programs are paths from the scratch folder. */
void assert_applies_a_message(fixture *f, const char *txbox, const char *handler);

/* The libraries that a program names itself. */
const char *libraries_of(fixture *f, const char *program);
