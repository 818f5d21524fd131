#include "tests/fuzz/fuzz.h"

txbox_bytes fuzz_file;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = memcpy(txbox_alloc(size + 1, 1), data, size);
    fuzz_file = (txbox_bytes){"", 0};
    fuzz((txbox_bytes){(const char *)data, size}, text);
    free(text);
    return 0;
}

FILE *fuzz_fopen(const char *path, const char *mode)
{
    (void)path;
    return fmemopen((void *)fuzz_file.data, fuzz_file.size, mode);
}

char *next_line(char **rest)
{
    return *rest != NULL ? strsep(rest, "\n") : "";
}

static txbox_bytes next_field(txbox_bytes *rest)
{
    const char *end = memchr(rest->data, '\n', rest->size);
    txbox_bytes field = {rest->data, end != NULL ? (size_t)(end - rest->data) : rest->size};
    size_t taken = field.size + (end != NULL);
    *rest = (txbox_bytes){rest->data + taken, rest->size - taken};
    return txbox_bytes_are(field, "-") ? (txbox_bytes){0} : field;
}

static txbox_bytes next_name(txbox_bytes *rest)
{
    txbox_bytes name = next_field(rest);
    return name.data != NULL ? name : txbox_bytes_of("-");
}

txbox_message *message_of_lines(txbox_bytes input)
{
    txbox_message view = {.topic = next_name(&input)};
    view.key = next_field(&input);
    view.id = next_field(&input);
    view.type = next_field(&input);
    view.payload = next_field(&input);
    txbox_buffer headers = {0};
    while (input.size > 0) {
        txbox_bytes name = next_name(&input);
        txbox_headers_add(&headers, name, next_field(&input));
    }
    view.headers = txbox_buffer_bytes(&headers);
    txbox_message *msg = txbox_message_copy(&view);
    txbox_buffer_free(&headers);
    return msg;
}

void assert_same_message(const txbox_message *a, const txbox_message *b)
{
    assert(txbox_bytes_equal(a->topic, b->topic));
    assert(txbox_bytes_equal(a->key, b->key));
    assert(txbox_bytes_equal(a->id, b->id));
    assert(txbox_bytes_equal(a->type, b->type));
    assert(txbox_bytes_equal(a->headers, b->headers));
    assert(txbox_bytes_equal(a->payload, b->payload));
    assert(a->published_at_us == b->published_at_us);
}

void assert_refused(txbox_code rc, const txbox_error *err)
{
    assert(rc == TXBOX_INVALID && err->code == rc);
    assert(err->text[0] != '\0');
}
