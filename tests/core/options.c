#include "options.h"

#include "support/test.h"

static void free_options(void *options)
{
    txbox_options_free(options);
}

txbox_options *new_options(void)
{
    txbox_options *options = txbox_options_new();
    defer(free_options, options);
    return options;
}

void set_option(txbox_options *options, const char *name, const char *value)
{
    txbox_error err;
    if (txbox_options_set(options, name, value, &err) != TXBOX_OK)
        fail_test("%s", err.text);
}

txbox_settings process_settings(txbox_options *options)
{
    txbox_settings settings;
    txbox_settings_resolve(&settings, options, TXBOX_SCOPE_PROCESS, NULL);
    return settings;
}
