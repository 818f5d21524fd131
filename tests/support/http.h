/* HTTP requests to a loopback port. */
#ifndef SUPPORT_HTTP_H
#define SUPPORT_HTTP_H

typedef struct {
    int status; /* 0 if nothing answered */
    const char *headers, *body;
} http_reply;

/* `headers` is LIST("Name: value", ...). It and `body` may be NULL. */
http_reply http_request(const char *method, int port, const char *path, const char *const *headers,
                        const char *body);
http_reply http_get(int port, const char *path);
http_reply http_post(int port, const char *path, const char *body);

void http_wait_for_text(int port, const char *path, const char *part);

#endif
