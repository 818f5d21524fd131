/* The input as a handler's SQL, and as a comment in front of a COMMIT. */
#include "consumer/model/statement.h"
#include "tests/fuzz/fuzz.h"

#include <ctype.h>

static void assert_commit_is_seen(const char *opening, const char *comment, const char *closing)
{
    char *sql = txbox_format("%s%s%sCOMMIT", opening, comment, closing);
    assert(txbox_statement_classify(sql) == TXBOX_STATEMENT_REFUSED);
    free(sql);
}

void fuzz(txbox_bytes input, char *text)
{
    (void)input;
    txbox_statement_kind kind = txbox_statement_classify(text);
    for (char *c = text; *c != '\0'; c++)
        *c = (char)toupper((unsigned char)*c);
    assert(txbox_statement_classify(text) == kind);

    char *padded = txbox_format(" /* a /* nested */ comment */ -- and another\n\t%s", text);
    assert(txbox_statement_classify(padded) == kind);
    free(padded);

    if (strpbrk(text, "\r\n") == NULL)
        assert_commit_is_seen("--", text, "\n");
    if (strstr(text, "/*") == NULL && strstr(text, "*/") == NULL)
        assert_commit_is_seen("/* ", text, " */");
}
