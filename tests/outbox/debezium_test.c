/* Real Debezium and txbox both send each row of one table, and the two messages are compared. */
#include "support/test.h"

enum { PARTITIONS = 7, ROWS = 12 };

#define JSON_CONVERTER "converter=org.apache.kafka.connect.json.JsonConverter"

typedef struct {
    const char *table;
    const char *const *connector; /* settings */
    const char *key_converter, *value_converter;
} setup;

static void insert_rows(test_db *db, const char *table, const char *aggregate)
{
    sql(db,
        "INSERT INTO %s SELECT gen_random_uuid(), '%s', key, 'Placed', "
        "jsonb_build_object('key', key, 'total', 1999, 'rate', 0.25, 'paid', true, 'coupon', NULL, "
        "                   'lines', '[{\"sku\": \"a\"}, {\"sku\": \"b\"}]'::jsonb) "
        "FROM unnest(ARRAY['1', '42', 'order-7', '', ' ', 'é/€', '😀', '\"\\', '\\u001f', "
        "                  E'\\n\\x1f\\x7f', repeat('k', 255)]) key;"
        "INSERT INTO %s VALUES (gen_random_uuid(), '%s', 'empty', 'Placed', NULL);"
        "DELETE FROM %s",
        table, aggregate, table, aggregate, table);
}

static const char *on_the_wire(const test_message *message)
{
    return textf("partition %d, key %s, id %s, payload %s", message->partition, message->key,
                 message->id, message->body != NULL ? message->body : "absent");
}

static void compare_messages(test_broker *broker, const char *topic)
{
    /* Only txbox sends the type. */
    const char *debezium = "", *ours[ROWS];
    size_t our_count = 0;
    for (int i = 0; i < 2 * ROWS; i++) {
        const test_message *message = broker_read(broker, topic);
        if (message->type == NULL) {
            debezium = textf("%s<%s>\n", debezium, on_the_wire(message));
        } else {
            assert_true(our_count < ROWS);
            ours[our_count++] = textf("<%s>", on_the_wire(message));
        }
    }
    assert_int_equal(our_count, ROWS);
    for (size_t i = 0; i < our_count; i++)
        assert_contains(debezium, ours[i]);
}

static void capture(test_server *debezium, const setup *s)
{
    const char *arguments[16] = {"capture", s->table};
    for (size_t i = 0; s->connector[i] != NULL; i++)
        arguments[2 + i] = s->connector[i];
    server_run(debezium, arguments);
}

static void consumers_cannot_tell_txbox_from_debezium(fixture *f)
{
    const setup setups[] = {
        {"strings", LIST(NULL), "string", "string"},
        {"bare",
         LIST("key." JSON_CONVERTER, "key.converter.schemas.enable=false", "value." JSON_CONVERTER,
              "value.converter.schemas.enable=false"),
         "json", "json"},
        {"schemas", LIST("key." JSON_CONVERTER, "value." JSON_CONVERTER), "json-schemas",
         "json-schemas"},
        {"expanded",
         LIST("value." JSON_CONVERTER, "value.converter.schemas.enable=false",
              "transforms.outbox.table.expand.json.payload=true"),
         "string", "json-expanded"},
    };
    test_server *postgres = server_start("postgres", LIST("--set", "wal_level=logical"));
    f->db = db_migrate(db_create(postgres->url));
    test_server *debezium = server_start(
        "debezium", LIST("--brokers", f->broker->url, "--in-front-of", f->db->superuser_url));
    start_txbox(f, "relay");

    for (const setup *s = setups; s < setups + sizeof setups / sizeof setups[0]; s++) {
        const char *aggregate = unique_name("Order"), *topic = textf("outbox.event.%s", aggregate);
        broker_create_topic(f->broker, topic, PARTITIONS, NULL);
        sql(f->db,
            "CREATE TABLE %s (id uuid PRIMARY KEY, aggregatetype varchar(255) NOT NULL, "
            "aggregateid varchar(255) NOT NULL, type varchar(255) NOT NULL, payload jsonb)",
            s->table);
        capture(debezium, s);
        txbox_output(f, "adopt", s->table, "--key-converter", s->key_converter, "--value-converter",
                     s->value_converter);
        insert_rows(f->db, s->table, aggregate);
        compare_messages(f->broker, topic);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {test_with(consumers_cannot_tell_txbox_from_debezium, KAFKA)};
    return run_fixture_tests(tests);
}
