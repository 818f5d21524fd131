/* Variations on scheme://user@host:port/path?query. */
#ifndef SUPPORT_URL_H
#define SUPPORT_URL_H

#include <stdbool.h>

/* The URL in a TXBOX_TEST_*_URL variable. Fails the test if it is not set. */
const char *url_from_environment(const char *variable);
bool url_is_in(const char *variable, const char *url);

/* "host:port", or several with commas between. */
const char *url_hosts(const char *url);
int url_port(const char *url);

const char *url_with_user(const char *url, const char *user_and_password);
const char *url_with_hosts(const char *url, const char *hosts);
const char *url_with_port(const char *url, int loopback_port);
const char *url_with_path(const char *url, const char *path_without_slash);

#endif
