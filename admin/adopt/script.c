/* The SQL that adopts a table.
 *
 * A row is published by an AFTER trigger, because a BEFORE trigger also sees rows that ON CONFLICT
 * goes on to skip. But only a BEFORE trigger can mark a row as published without writing it twice.
 * So that one marks the row, and leaves word in a setting that it had been pending. The AFTER
 * trigger's WHEN takes that word as soon as the row is stored, also when an upsert stores it as
 * an update.
 *
 * The word is the operation that left it. A skipped insert leaves its word behind, so the next
 * insert clears that. An update's word must outlast the insert that moves it to another partition.
 */
#include "admin/adopt/script.h"

#include "admin/adopt/choices.h"
#include "admin/adopt/flag.h"
#include "core/base/memory.h"

#include <stdio.h>

/* The pieces that the trigger and the backfill share. In both, the row is NEW. */
typedef struct {
    const txbox_mapping *mapping;
    PGconn *conn;
    txbox_buffer publish;
    txbox_buffer is_pending; /* follows a name for the row */
    txbox_buffer published_value;
} script;

static void add_literal(txbox_buffer *out, PGconn *conn, const char *text)
{
    char *literal = PQescapeLiteral(conn, text, strlen(text));
    txbox_buffer_printf(out, "%s", literal);
    PQfreemem(literal);
}

/* Between dollar quotes that no name inside can end. Frees `body`. */
static void add_body(txbox_buffer *out, txbox_buffer *body)
{
    char quote[32] = "$txbox$";
    for (int n = 1; strstr(body->data, quote) != NULL; n++)
        snprintf(quote, sizeof quote, "$txbox%d$", n);
    txbox_buffer_printf(out, "%s\n%s%s;\n", quote, body->data, quote);
    txbox_buffer_free(body);
}

static void add_converted(txbox_buffer *out, const txbox_column *column, txbox_converter converter)
{
    const char *name = column->quoted;
    switch (converter) {
    case TXBOX_CONVERTER_STRING:
        txbox_buffer_printf(out, "NEW.%s::text", name);
        break;
    case TXBOX_CONVERTER_JSON:
        txbox_buffer_printf(out, "txbox.connect_json(to_json(NEW.%s::text))", name);
        break;
    case TXBOX_CONVERTER_JSON_EXPANDED:
        txbox_buffer_printf(out, "txbox.connect_json(json_strip_nulls(NEW.%s::json))", name);
        break;
    case TXBOX_CONVERTER_JSON_SCHEMAS:
        txbox_buffer_printf(
            out, "'{\"schema\":{\"type\":\"string\",\"optional\":%s%s},\"payload\":' || ",
            column->is_nullable ? "true" : "false",
            column->kind == TXBOX_COLUMN_JSON ? ",\"name\":\"io.debezium.data.Json\",\"version\":1"
                                              : "");
        txbox_buffer_printf(out, "txbox.connect_json(to_json(NEW.%s::text)) || '}'", name);
        break;
    }
}

/* Bytes as ::text would be "\x6f72", or something else under the writer's bytea_output. */
static void add_bytes(txbox_buffer *out, const txbox_column *column, txbox_adopt_part part)
{
    if (part == TXBOX_ADOPT_PAYLOAD)
        txbox_buffer_printf(out, "NEW.%s::bytea", column->quoted);
    else if (part == TXBOX_ADOPT_ID)
        txbox_buffer_printf(out, "encode(NEW.%s, 'hex')", column->quoted);
    else
        txbox_buffer_printf(out, "txbox.readable(NEW.%s)", column->quoted);
}

/* The expression that gives one part of the message. */
static void add_part(txbox_buffer *out, const txbox_mapping *mapping, PGconn *conn,
                     txbox_adopt_part part)
{
    const txbox_column *column = mapping->columns[part];
    const char *prefix = mapping->prefixes[part];
    if (prefix != NULL) {
        add_literal(out, conn, prefix);
        txbox_buffer_printf(out, "%s", column != NULL ? " || " : "");
    }
    if (column == NULL)
        txbox_buffer_printf(out, "%s", prefix == NULL ? "NULL" : "");
    else if (part == TXBOX_ADOPT_HEADERS)
        txbox_buffer_printf(out, "txbox.string_headers(NEW.%s::jsonb)", column->quoted);
    else if (column->kind == TXBOX_COLUMN_BYTES)
        add_bytes(out, column, part);
    else
        add_converted(out, column, mapping->converters[part]);
}

/* The parts that make the message are named as the arguments of txbox.publish(). */
static void write_publish(script *s)
{
    txbox_buffer_printf(&s->publish, "PERFORM txbox.publish(");
    for (txbox_adopt_part part = 0; part < TXBOX_ADOPT_PUBLISHED; part++) {
        txbox_buffer_printf(&s->publish, "%s\n                %s => ", part > 0 ? "," : "",
                            txbox_mapping_part_name(part));
        add_part(&s->publish, s->mapping, s->conn, part);
    }
    txbox_buffer_printf(&s->publish, ");");
}

static void write_marking(script *s, const txbox_column *flag)
{
    const txbox_adoption *wanted = s->mapping->wanted;
    if (wanted->pending_value != NULL) {
        txbox_buffer_printf(&s->is_pending, ".%s = ", flag->quoted);
        add_literal(&s->is_pending, s->conn, wanted->pending_value);
        add_literal(&s->published_value, s->conn, wanted->published_value);
    } else {
        bool is_bool = flag->kind == TXBOX_COLUMN_BOOL;
        txbox_buffer_printf(&s->is_pending, ".%s %s", flag->quoted,
                            txbox_adopt_flag_pending_test(flag));
        txbox_buffer_printf(&s->published_value, is_bool ? "true" : "now()");
    }
}

static void add_marking(const script *s, const txbox_column *flag, txbox_buffer *body)
{
    const char *word = s->mapping->table->function;
    txbox_buffer_printf(body,
                        "    ELSIF NEW%s THEN\n"
                        "        NEW.%s := %s;\n"
                        "        PERFORM set_config('%s', TG_OP, true);\n"
                        "    ELSIF TG_OP = 'INSERT' AND current_setting('%s', true) = TG_OP",
                        s->is_pending.data, flag->quoted, s->published_value.data, word, word);
    if (s->mapping->wanted->pending_value != NULL) /* a third status, such as a draft's */
        txbox_buffer_printf(body, "\n          OR NEW.%s IS DISTINCT FROM %s", flag->quoted,
                            s->published_value.data);
    txbox_buffer_printf(body, " THEN\n        PERFORM set_config('%s', '', true);\n", word);
}

static void add_function(const script *s, const txbox_column *flag, txbox_buffer *out)
{
    const char *function = s->mapping->table->function;
    txbox_buffer body = {0};
    txbox_buffer_printf(&body, "BEGIN\n    IF TG_WHEN = 'AFTER' THEN\n        %s\n",
                        s->publish.data);
    if (flag != NULL)
        add_marking(s, flag, &body);
    txbox_buffer_printf(&body, "    END IF;\n    RETURN NEW;\nEND ");

    txbox_buffer_printf(out,
                        "-- It runs with its owner's rights, so the application needs no grant.\n"
                        "CREATE OR REPLACE FUNCTION %s() RETURNS trigger\nLANGUAGE plpgsql "
                        "SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS ",
                        function);
    add_body(out, &body);
    txbox_buffer_printf(out, "REVOKE ALL ON FUNCTION %s() FROM PUBLIC;\n", function);

    char *choices = txbox_choices_print(s->mapping->wanted);
    txbox_buffer_printf(out, "COMMENT ON FUNCTION %s() IS ", function);
    add_literal(out, s->conn, choices);
    txbox_buffer_printf(out, ";\n\n");
    free(choices);
}

static void add_backfill(const script *s, const txbox_column *flag, txbox_buffer *body)
{
    const char *table = s->mapping->table->quoted;
    const txbox_column *order = s->mapping->columns[TXBOX_ADOPT_ORDER];
    txbox_buffer_printf(
        body, "        FOR NEW IN SELECT old.tableoid, old.ctid, old.* FROM %s old\n", table);
    if (flag != NULL)
        txbox_buffer_printf(body, "            WHERE old%s\n", s->is_pending.data);
    txbox_buffer_printf(body, "            ORDER BY ");
    if (order != NULL)
        txbox_buffer_printf(body, "old.%s, ", order->quoted);
    if (s->mapping->counter != NULL && s->mapping->counter != order)
        txbox_buffer_printf(body, "old.%s, ", s->mapping->counter->quoted);
    txbox_buffer_printf(body, "old.ctid%s\n        LOOP\n            %s\n",
                        flag != NULL ? " FOR UPDATE" : "", s->publish.data);
    if (flag != NULL)
        txbox_buffer_printf(
            body,
            "            UPDATE %s old SET %s = %s\n"
            "            WHERE old.ctid = NEW.ctid AND old.tableoid = NEW.tableoid;\n",
            table, flag->quoted, s->published_value.data);
    txbox_buffer_printf(body, "            backfilled := backfilled + 1;\n        END LOOP;\n");
}

static void add_triggers(const script *s, const txbox_column *flag, txbox_buffer *body)
{
    const char *table = s->mapping->table->quoted, *function = s->mapping->table->function;
    if (flag == NULL) {
        if (s->mapping->table->is_adopted)
            txbox_buffer_printf(body, "    DROP TRIGGER IF EXISTS txbox_mark ON %s;\n", table);
        txbox_buffer_printf(body,
                            "    CREATE OR REPLACE TRIGGER txbox_publish AFTER INSERT ON %s\n"
                            "        FOR EACH ROW EXECUTE FUNCTION %s();\n",
                            table, function);
        return;
    }
    txbox_buffer_printf(
        body,
        "    CREATE OR REPLACE TRIGGER txbox_mark BEFORE INSERT OR UPDATE OF %s ON %s\n"
        "        FOR EACH ROW EXECUTE FUNCTION %s();\n"
        "    CREATE OR REPLACE TRIGGER txbox_publish AFTER INSERT OR UPDATE OF %s ON %s\n"
        "        FOR EACH ROW WHEN (current_setting('%s', true) <> ''\n"
        "                           AND set_config('%s', '', true) = '')\n"
        "        EXECUTE FUNCTION %s();\n",
        flag->quoted, table, function, flag->quoted, table, function, function, function);
}

/* One statement, so that it is one transaction however the script is run. */
static void add_switch_over(const script *s, const txbox_column *flag, txbox_buffer *out)
{
    txbox_buffer body = {0};
    txbox_buffer_printf(&body, "#variable_conflict use_variable\nDECLARE\n    NEW record;\n    "
                               "backfilled bigint := 0;\nBEGIN\n"
                               "    SET LOCAL row_security = off;\n");
    if (flag != NULL) /* a value that the column cannot hold fails here, not in the application */
        txbox_buffer_printf(&body, "    UPDATE %s old SET %s = %s WHERE false AND old%s;\n",
                            s->mapping->table->quoted, flag->quoted, s->published_value.data,
                            s->is_pending.data);
    if (s->mapping->backfills && flag != NULL)
        txbox_buffer_printf(&body, "    -- Writers go on while most rows are published, and wait "
                                   "only for the last few.\n");
    int passes = s->mapping->backfills && flag != NULL ? 3 : 1;
    txbox_buffer_printf(&body,
                        "    FOR pass IN 1..%d LOOP\n"
                        "        PERFORM txbox.lock_out_writers(",
                        passes);
    add_literal(&body, s->conn, s->mapping->table->quoted);
    txbox_buffer_printf(&body, ") WHERE pass = %d;\n", passes);
    if (s->mapping->backfills)
        add_backfill(s, flag, &body);
    txbox_buffer_printf(&body, "    END LOOP;\n");
    add_triggers(s, flag, &body);
    txbox_buffer_printf(
        &body, "    PERFORM set_config('txbox.backfilled', backfilled::text, true);\nEND ");
    txbox_buffer_printf(out, "DO ");
    add_body(out, &body);
}

void txbox_adopt_script(const txbox_mapping *mapping, PGconn *conn, txbox_buffer *out)
{
    script s = {.mapping = mapping, .conn = conn};
    const txbox_column *flag = mapping->columns[TXBOX_ADOPT_PUBLISHED];
    write_publish(&s);
    if (flag != NULL)
        write_marking(&s, flag);
    add_function(&s, flag, out);
    add_switch_over(&s, flag, out);
    txbox_buffer_free(&s.publish);
    txbox_buffer_free(&s.is_pending);
    txbox_buffer_free(&s.published_value);
}

void txbox_adopt_trial_script(const txbox_mapping *mapping, PGconn *conn, int rows,
                              txbox_buffer *out)
{
    txbox_buffer_printf(out, "SELECT count(txbox.check_message(topic, key, octet_length(payload), "
                             "type, headers::jsonb, id, NULL)) FROM (SELECT ");
    for (txbox_adopt_part part = 0; part < TXBOX_ADOPT_PUBLISHED; part++) {
        txbox_buffer_printf(out, "%s", part > 0 ? ", " : "");
        add_part(out, mapping, conn, part);
        txbox_buffer_printf(out, " AS %s", txbox_mapping_part_name(part));
    }
    txbox_buffer_printf(out, " FROM %s NEW LIMIT %d) message", mapping->table->quoted, rows);
}

void txbox_adopt_undo_script(const txbox_adopt_table *table, txbox_buffer *out)
{
    txbox_buffer_printf(
        out,
        "-- Its triggers go with it. Writers queue while this waits for the table.\n"
        "SET lock_timeout = '2 s';\nDROP FUNCTION %s() CASCADE;\n"
        "RESET lock_timeout;\n",
        table->function);
}
