#include "packaging/user.h"

const char *shell(fixture *f, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *line = vtextf(format, arguments);
    va_end(arguments);
    return output_of(run_program(f, "env", "-C", scratch_dir(), "bash", "-ec", line));
}

void install(fixture *f)
{
    shell(f, "cmake --install '%s' --prefix \"$PWD/usr\"", TXBOX_BUILD_DIR);
}

static const char *from_scratch(const char *path)
{
    return path[0] == '/' ? path : textf("%s/%s", scratch_dir(), path);
}

void assert_applies_a_message(fixture *f, const char *txbox, const char *handler)
{
    const char *topic = broker_new_consumer_topic(f->broker, 1);
    output_of(run_program(f, from_scratch(txbox), "migrate"));
    sql(f->db, "DROP TABLE IF EXISTS kept; CREATE TABLE kept (body text)");
    sql(f->db, "SELECT txbox.publish(topic => '%s', payload => 'hello')", topic);

    test_process *relay = start_program(f, from_scratch(txbox), "relay");
    test_process *consumer =
        start_program(f, from_scratch(handler), broker_new_consumer(f->broker), topic);
    wait_for_text(f->db, "hello", "SELECT string_agg(body, ',') FROM kept");
    assert_int_equal(process_stop(consumer), 0);
    assert_int_equal(process_stop(relay), 0);
}

const char *libraries_of(fixture *f, const char *program)
{
    return shell(f, "readelf --dynamic %s | grep NEEDED", program);
}
