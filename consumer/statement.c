#include "consumer/statement.h"

#include <string.h>
#include <strings.h>

static const char *skip_block_comment(const char *sql)
{
    int depth = 0; /* they nest */
    do {
        int step = strncmp(sql, "/*", 2) == 0 ? 1 : strncmp(sql, "*/", 2) == 0 ? -1 : 0;
        depth += step;
        sql += step != 0 ? 2 : 1;
    } while (depth > 0 && *sql != '\0');
    return sql;
}

static const char *next_word(const char *sql)
{
    for (;;) {
        sql += strspn(sql, " \t\r\n\f\v(;");
        if (strncmp(sql, "--", 2) == 0)
            sql += strcspn(sql, "\r\n");
        else if (strncmp(sql, "/*", 2) == 0)
            sql = skip_block_comment(sql);
        else
            return sql;
    }
}

/* Moves past the next word if it is one of `words`, which are in lower case and each end in a
 * space. The program's locale has no say. */
static bool take_word(const char **sql, const char *words)
{
    const char *start = next_word(*sql);
    char word[16];
    size_t size = 0;
    for (char c; size < sizeof word - 1 && (c = (char)(start[size] | 0x20)) >= 'a' && c <= 'z';)
        word[size++] = c;
    word[size] = ' ';

    for (; *words != '\0'; words = strchr(words, ' ') + 1) {
        if (strncmp(words, word, size + 1) == 0 && start[size] != '_' && start[size] != '.') {
            *sql = start + size;
            return true;
        }
    }
    return false;
}

/* Not strcasestr(), which showed in profiles, as this runs for every statement. */
bool txbox_statement_mentions(const char *sql, const char *words)
{
    for (size_t size; (size = strcspn(words, " ")) > 0; words += size + (words[size] == ' ')) {
        const char initials[] = {words[0], (char)(words[0] ^ 0x20), '\0'};
        for (const char *at = sql; (at = strpbrk(at, initials)) != NULL; at++) {
            if (strncasecmp(at, words, size) == 0)
                return true;
        }
    }
    return false;
}

txbox_statement_kind txbox_statement_classify(const char *sql)
{
    if (take_word(&sql, "select insert update delete with merge values table call ")) {
        bool sets = txbox_statement_mentions(sql, "set_config pg_settings");
        return sets ? TXBOX_STATEMENT_SETS : TXBOX_STATEMENT_PLAIN;
    }
    if (take_word(&sql, "set reset ")) {
        while (take_word(&sql, "local session "))
            continue;
        if (take_word(&sql, "transaction authorization "))
            return TXBOX_STATEMENT_REFUSED;
        return take_word(&sql, "constraints ") ? TXBOX_STATEMENT_LINGERS : TXBOX_STATEMENT_SETS;
    }
    if (take_word(&sql, "begin start commit end rollback abort savepoint release prepare "
                        "deallocate discard copy "))
        return TXBOX_STATEMENT_REFUSED;
    return TXBOX_STATEMENT_LINGERS;
}
