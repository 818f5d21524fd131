#include "support/url.h"

#include "support/lifetime.h"

typedef struct {
    const char *user, *hosts, *path, *query;
} url_parts;

/* Where each part begins; an absent one begins where the next does. */
static url_parts split(const char *url)
{
    const char *scheme_end = strstr(url, "://");
    assert_non_null(scheme_end);
    url_parts parts = {.user = scheme_end + 3};
    parts.path = parts.user + strcspn(parts.user, "/?");
    parts.query = strchrnul(parts.path, '?');
    const char *at = memrchr(parts.user, '@', (size_t)(parts.path - parts.user));
    parts.hosts = at != NULL ? at + 1 : parts.user;
    return parts;
}

static const char *replace(const char *url, const char *from, const char *to, const char *with)
{
    return textf("%.*s%s%s", (int)(from - url), url, with, to);
}

const char *url_from_environment(const char *variable)
{
    const char *url = getenv(variable);
    if (url == NULL)
        fail_test("%s is not set: run ./dev test, or first eval \"$(./dev up)\"", variable);
    return url;
}

bool url_is_in(const char *variable, const char *url)
{
    const char *value = getenv(variable);
    return value != NULL && strcmp(value, url) == 0;
}

const char *url_hosts(const char *url)
{
    url_parts parts = split(url);
    return test_copy(parts.hosts, (size_t)(parts.path - parts.hosts));
}

int url_port(const char *url)
{
    const char *colon = strchr(url_hosts(url), ':');
    assert_non_null(colon);
    return (int)strtol(colon + 1, NULL, 10);
}

const char *url_with_user(const char *url, const char *user_and_password)
{
    url_parts parts = split(url);
    return replace(url, parts.user, parts.hosts, textf("%s@", user_and_password));
}

const char *url_with_hosts(const char *url, const char *hosts)
{
    url_parts parts = split(url);
    return replace(url, parts.hosts, parts.path, hosts);
}

const char *url_with_port(const char *url, int loopback_port)
{
    return url_with_hosts(url, textf("127.0.0.1:%d", loopback_port));
}

const char *url_with_path(const char *url, const char *path_without_slash)
{
    url_parts parts = split(url);
    return replace(url, parts.path, parts.query, textf("/%s", path_without_slash));
}
