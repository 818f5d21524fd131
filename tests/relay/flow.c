#include "flow.h"

#include <inttypes.h>

flow *flow_on(test_broker *broker, const char *topic, int keys)
{
    flow *stream = test_memory(sizeof *stream);
    *stream = (flow){.topic = topic, .broker = broker, .keys = keys};
    stream->next_of_key = test_memory((size_t)keys * sizeof *stream->next_of_key);
    for (int key = 0; key < keys; key++)
        stream->next_of_key[key] = key;
    return stream;
}

flow *flow_new(fixture *f, int keys)
{
    return flow_on(f->broker, broker_new_topic(f->broker, 3), keys);
}

void flow_publish_for(flow *stream, test_db *db, int count, const char *deliver_at)
{
    sql(db,
        "SELECT count(txbox.publish('%s', 'k' || n %% %d, n::text, deliver_at => %s)) "
        "FROM generate_series(%" PRId64 ", %" PRId64 ") n",
        stream->topic, stream->keys, deliver_at, stream->published, stream->published + count - 1);
    stream->published += count;
}

void flow_publish(flow *stream, test_db *db, int count)
{
    flow_publish_for(stream, db, count, "NULL");
}

void flow_expect_first(flow *stream, int64_t count)
{
    while (stream->arrived < count) {
        const test_message *message = broker_read(stream->broker, stream->topic);
        char *end;
        int64_t number = strtoll(message->body, &end, 10);
        if (*end != '\0' || number >= stream->published)
            fail_test("\"%.40s\" should never have been sent", message->body);
        int64_t *next = &stream->next_of_key[number % stream->keys];
        if (number > *next)
            fail_test("%" PRId64 " came before %" PRId64, number, *next);
        if (number < *next) {
            stream->repeats++;
            continue;
        }
        *next += stream->keys;
        stream->arrived++;
    }
}

void flow_expect_all(flow *stream)
{
    flow_expect_first(stream, stream->published);
}

test_process *start_relay(fixture *f, const char *name)
{
    return start_txbox(f, "relay", "--instance-name", name, "--relay-lease", "30s");
}

test_process *start_relay_on_short_lease(fixture *f, const char *name)
{
    return start_txbox(f, "relay", "--instance-name", name, "--relay-lease", "2s");
}

void wait_for_leader(fixture *f, const char *name)
{
    wait_for_text(f->db, name, "SELECT leader FROM txbox.routes WHERE name = 'default'");
}

void wait_until_passed(fixture *f)
{
    wait_for_int(f->db, 0,
                 "SELECT count(*) FROM txbox.position, txbox.outbox "
                 "WHERE NOT pg_visible_in_snapshot(xid, prev)");
}

void wait_for_parked(fixture *f, const char *state, int64_t count)
{
    wait_for_int(f->db, count, "SELECT count(*) FROM txbox.parked WHERE state LIKE '%s'", state);
}
