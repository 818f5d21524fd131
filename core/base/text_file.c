#include "core/base/text_file.h"

#include "core/base/memory.h"
#include "core/base/text.h"

#include <errno.h>
#include <stdio.h>

enum { SIZE_LIMIT = 1024 * 1024 };

static txbox_code read_bytes(const char *path, char *text, size_t *size, txbox_error *err)
{
    FILE *file = fopen(path, "rbe");
    if (file == NULL)
        return txbox_error_set(err, TXBOX_INVALID, "cannot open %s: %s", path, strerror(errno));
    *size = fread(text, 1, SIZE_LIMIT + 1, file);
    txbox_code rc = TXBOX_OK;
    if (ferror(file))
        rc = txbox_error_set(err, TXBOX_INVALID, "cannot read %s: %s", path, strerror(errno));
    else if (*size > SIZE_LIMIT)
        rc = txbox_error_set(err, TXBOX_INVALID, "%s is larger than 1 MiB", path);
    else if (!txbox_text_is_valid((txbox_bytes){text, *size}))
        rc = txbox_error_set(err, TXBOX_INVALID, "%s is not UTF-8 text; save it as UTF-8", path);
    fclose(file);
    return rc;
}

txbox_code txbox_text_file_read(const char *path, char **text, txbox_error *err)
{
    char *raw = txbox_alloc(SIZE_LIMIT + 2, 1);
    size_t size = 0, kept = 0;
    txbox_code rc = read_bytes(path, raw, &size, err);
    for (size_t i = size - txbox_text_unmarked((txbox_bytes){raw, size}).size; i < size; i++) {
        if (raw[i] != '\r')
            raw[kept++] = raw[i];
        else if (raw[i + 1] != '\n')
            raw[kept++] = '\n';
    }
    raw[kept] = '\0';
    *text = rc == TXBOX_OK ? txbox_strdup(raw) : NULL;
    free(raw);
    return rc;
}
