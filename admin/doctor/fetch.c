#include "admin/doctor/fetch.h"

#include <curl/curl.h>

enum { BODY_MAX = 16 * 1024 * 1024, HTTP_OK = 200 };

static size_t append(char *data, size_t size, size_t count, void *user)
{
    txbox_buffer *body = user;
    txbox_buffer_add(body, data, size * count);
    return body->size <= BODY_MAX ? size * count : 0;
}

static void set_target(CURL *curl, const txbox_fetch_request *request)
{
    size_t size = strlen(request->url);
    while (size > 0 && request->url[size - 1] == '/')
        size--;
    txbox_buffer url = {0};
    txbox_buffer_add(&url, request->url, size);
    for (const char *const *part = request->path; *part != NULL; part++) {
        char *escaped = curl_easy_escape(curl, *part, 0);
        txbox_buffer_printf(&url, "/%s", escaped);
        curl_free(escaped);
    }
    curl_easy_setopt(curl, CURLOPT_URL, url.data);
    txbox_buffer_free(&url);
    if (strchr(request->url, '@') == NULL) {
        curl_easy_setopt(curl, CURLOPT_USERNAME, request->user);
        curl_easy_setopt(curl, CURLOPT_PASSWORD, request->password);
    }
}

static void set_security(CURL *curl, const txbox_settings *settings)
{
    /* A proxy named in the environment would see the password. */
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(curl, CURLOPT_SSLCERT, settings->broker_cert_file);
    curl_easy_setopt(curl, CURLOPT_SSLKEY, settings->broker_key_file);
    if (settings->broker_ca_file != NULL) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, settings->broker_ca_file);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
}

txbox_code txbox_fetch(const txbox_fetch_request *request, txbox_buffer *body, txbox_error *err)
{
    if (strncasecmp(request->url, "http://", 7) != 0 &&
        strncasecmp(request->url, "https://", 8) != 0)
        return txbox_error_set(err, TXBOX_INVALID, "the URL must begin with https:// or http://");
    CURL *curl = curl_easy_init();
    set_target(curl, request);
    set_security(curl, request->settings);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)request->settings->broker_timeout_ms);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, body);

    long status = 0;
    CURLcode result = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(curl);
    if (result != CURLE_OK)
        return txbox_error_set(
            err, result == CURLE_OPERATION_TIMEDOUT ? TXBOX_TIMEOUT : TXBOX_UNAVAILABLE, "%s",
            curl_easy_strerror(result));
    return status == HTTP_OK ? TXBOX_OK
                             : txbox_error_set(err, TXBOX_UNAVAILABLE, "HTTP status %ld", status);
}
