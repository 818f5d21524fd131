#include "support/http.h"

#include <curl/curl.h>

#include "support/lifetime.h"

http_reply http_request(const char *method, int port, const char *path, const char *const *headers,
                        const char *body)
{
    char *reply_headers, *reply_body;
    size_t headers_size, body_size;
    FILE *headers_stream = open_memstream(&reply_headers, &headers_size);
    FILE *body_stream = open_memstream(&reply_body, &body_size);
    struct curl_slist *lines = NULL;
    for (; headers != NULL && *headers != NULL; headers++)
        lines = curl_slist_append(lines, *headers);

    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, textf("http://127.0.0.1:%d%s", port, path));
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "127.0.0.1");
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)(strcmp(method, "HEAD") == 0));
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, lines);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)WAIT_LIMIT_S);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, headers_stream);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, body_stream);
    if (body != NULL)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    long status = 0;
    curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(curl);
    curl_slist_free_all(lines);

    fclose(headers_stream);
    fclose(body_stream);
    defer(free, reply_headers);
    defer(free, reply_body);
    return (http_reply){(int)status, reply_headers, reply_body};
}

http_reply http_get(int port, const char *path)
{
    return http_request("GET", port, path, NULL, NULL);
}

void http_wait_for_text(int port, const char *path, const char *part)
{
    for (test_wait wait = wait_begin(WAIT_LIMIT_S);;) {
        const char *body = http_get(port, path).body;
        if (strstr(body, part) != NULL)
            return;
        if (!wait_goes_on(&wait))
            fail_test("%s never showed \"%s\":\n%.20000s", path, part, body);
    }
}

http_reply http_post(int port, const char *path, const char *body)
{
    return http_request("POST", port, path, NULL, body != NULL ? body : "");
}
