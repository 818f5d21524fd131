#include "letters.h"

static void free_options(void *options)
{
    txbox_options_free(options);
}

static void free_db(void *db)
{
    txbox_db_free(db);
}

txbox_settings *settings_of(fixture *f)
{
    txbox_error err;
    txbox_options *options = txbox_options_new();
    defer(free_options, options);
    assert_int_equal(txbox_options_set(options, "database.url", f->db->url, &err), TXBOX_OK);
    assert_int_equal(txbox_options_set(options, "database.timeout", "90s", &err), TXBOX_OK);
    if (f->broker != NULL)
        assert_int_equal(txbox_options_set(options, "broker.url", f->broker->url, &err), TXBOX_OK);
    txbox_settings *settings = test_memory(sizeof *settings);
    txbox_settings_resolve(settings, options, TXBOX_SCOPE_PROCESS, NULL);
    return settings;
}

txbox_db *connect_store(fixture *f)
{
    txbox_error err;
    txbox_db *db = txbox_db_new(settings_of(f), "test");
    defer(free_db, db);
    assert_int_equal(txbox_db_connect(db, &err), TXBOX_OK);
    return db;
}

static const char *or_else(const char *text, const char *fallback)
{
    return text != NULL ? text : fallback;
}

static txbox_bytes numbered(const char *text, int number)
{
    return txbox_bytes_of(text != NULL && number > 0 ? textf("%s-%d", text, number) : text);
}

static void store(fixture *f, const letter_spec *spec, txbox_parking_batch *batch)
{
    txbox_error err;
    int64_t owner = 0;
    txbox_db *db = connect_store(f);
    assert_int_equal(txbox_parking_owner(db, spec->route ? "route" : "consumer",
                                         or_else(spec->route, or_else(spec->consumer, "billing")),
                                         &owner, &err),
                     TXBOX_OK);
    txbox_parking_queue_park(db, owner, batch);
    if (txbox_db_query(db, NULL, &err,
                       "INSERT INTO txbox.claim (scope, id)"
                       " SELECT txbox.topic_scope(owner, topic), txbox.claim_id(id)"
                       " FROM txbox.parked WHERE owner = $1 AND $2 ON CONFLICT DO NOTHING",
                       owner, (bool)(spec->route == NULL)) != TXBOX_OK)
        fail_test("%s", err.text);
    txbox_db_disconnect(db);
}

void park_letters(fixture *f, letter_spec spec)
{
    txbox_setback setback = {
        .state = TXBOX_PARKED_DEAD,
        .attempts = 3,
        .releases_key = spec.releases_key,
        .reason = or_else(spec.reason, "rejected"),
        .sqlstate = spec.sqlstate,
        .error = or_else(spec.error, "it failed"),
    };
    txbox_parking_batch batch = {0};
    for (int n = spec.count > 0; n <= spec.count; n++) {
        txbox_message msg = {
            .topic = txbox_bytes_of(or_else(spec.topic, "orders")),
            .key = numbered(spec.key, n),
            .id = numbered(spec.id, n),
            .type = txbox_bytes_of(spec.type),
            .payload = txbox_bytes_of(or_else(spec.payload, "{}")),
        };
        txbox_parking_add(&batch, &msg, 0, spec.follows ? &(txbox_setback){0} : &setback);
    }
    store(f, &spec, &batch);
}

void park_message(fixture *f, const txbox_message *msg, bool releases_key)
{
    txbox_parking_batch batch = {0};
    txbox_parking_add(&batch, msg, 0,
                      &(txbox_setback){.state = TXBOX_PARKED_DEAD,
                                       .reason = "rejected",
                                       .releases_key = releases_key});
    store(f, &(letter_spec){0}, &batch);
}

int64_t apply_due(fixture *f, const char *condition)
{
    return sql_int(f->db,
                   "SELECT coalesce(sum(n), 0) FROM (SELECT count(*) AS n,"
                   " txbox.unpark(owner, array_agg(number)) FROM txbox.parked"
                   " WHERE due_at <= now() AND (%s) GROUP BY owner) applied",
                   condition);
}

int64_t kill_due(fixture *f, const char *condition)
{
    return sql_int(f->db,
                   "SELECT count(txbox.repark(owner, number, 'dead', 0, 1, false, 'rejected', NULL,"
                   " 'it failed again')) FROM txbox.parked WHERE due_at <= now() AND (%s)",
                   condition);
}

int64_t count_parked(fixture *f, const char *condition)
{
    return sql_int(f->db, "SELECT count(*) FROM txbox.parked WHERE %s", condition);
}

json_t *first_json(const char *lines)
{
    return parse_json(test_copy(lines, strcspn(lines, "\n")));
}

const char *ids_in(const char *lines)
{
    const char *ids = "";
    for (; *lines != '\0'; lines += strcspn(lines, "\n") + 1)
        ids = textf("%s%s%s", ids, *ids ? " " : "", text_of(first_json(lines), "id"));
    return ids;
}

int64_t int_of(const json_t *object, const char *field)
{
    if (!json_is_integer(json_object_get(object, field)))
        fail_test("no integer \"%s\"", field);
    return json_integer_value(json_object_get(object, field));
}

const char *text_of(const json_t *object, const char *field)
{
    if (!json_is_string(json_object_get(object, field)))
        fail_test("no string \"%s\"", field);
    return json_string_value(json_object_get(object, field));
}
