/* Processes whose standard error is a pipe that nobody reads. */
#include "core/base/log.h"
#include "core/base/stderr.h"
#include "scene.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FLOOD_LINES = 8000 };

static const char CONSUMER[] = SCRIPT_PROGRAM;

/* Shell commands that run their arguments with the pipe $0 as standard error. */
static const char FULL[] = "exec \"$@\" 2>\"$0\"";
static const char CLOSED[] = "exec \"$@\" 3<>\"$0\" 2>\"$0\" 3<&-";

typedef struct {
    const char *path;
    int fd;
} named_pipe;

static void close_pipe(void *pipe)
{
    close(((const named_pipe *)pipe)->fd);
}

static const named_pipe *new_pipe(const char *state)
{
    named_pipe *pipe = test_memory(sizeof *pipe);
    pipe->path = textf("%s/%s", scratch_dir(), unique_name("pipe"));
    assert_int_equal(mkfifo(pipe->path, 0600), 0);
    if (state == CLOSED)
        return pipe;
    pipe->fd = open(pipe->path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    assert_true(pipe->fd >= 0);
    defer(close_pipe, pipe);
    while (write(pipe->fd, "\n", 1) == 1)
        continue;
    return pipe;
}

#define start_with(f, state, ...) \
    start_program(f, "sh", "-c", state, new_pipe(state)->path, __VA_ARGS__)

static void all_work_and_stop(fixture *f, const char *state)
{
    scene s = scene_set(f, 1);
    int port = free_port();
    test_process *ui =
        start_with(f, state, TXBOX_PROGRAM, "ui", "--ui-listen", textf("127.0.0.1:%d", port));
    test_process *consumer = start_with(f, state, CONSUMER);
    broker_wait_for_consumer(f->broker, s.consumer);
    test_process *relay = start_with(f, state, TXBOX_PROGRAM, "relay");

    sql(f->db,
        "SELECT txbox.publish(topic => '%s', key => body, payload => to_json(body)::text)"
        " FROM unnest(ARRAY['a', 'b']) body",
        s.topic);
    scene_publish(&s, .id = "bad", .body = "reject no");
    wait_for_applied(f->db, 2);
    wait_for_parked(f->db, "bad:dead:1:rejected");
    process_wait_for_log(ui, "#token=");
    assert_int_equal(http_get(port, "/").status, 200);

    test_process *const all[] = {ui, consumer, relay};
    for (size_t i = 0; i < 3; i++)
        process_signal(all[i], SIGTERM);
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(process_wait(all[i]), 0);
}

static void a_full_pipe_stops_no_work_and_no_stop(fixture *f)
{
    all_work_and_stop(f, FULL);
}

static void a_closed_pipe_kills_no_process(fixture *f)
{
    all_work_and_stop(f, CLOSED);
}

static void a_failure_to_start_exits_despite_a_full_pipe(fixture *f)
{
    scene_set(f, 1);
    test_process *consumer = start_with(f, FULL, CONSUMER, "--nonsense");
    test_process *relay = start_with(f, FULL, TXBOX_PROGRAM, "relay", "--nonsense");
    assert_int_equal(process_wait(consumer), 2);
    assert_int_equal(process_wait(relay), 2);
}

static void the_watchdog_ends_a_hang_despite_a_full_pipe(fixture *f)
{
    scene s = scene_set(f, 1);
    fixture_set(f, "TXBOX_ATTEMPT_TIMEOUT", "500ms");
    fixture_set(f, "TXBOX_ATTEMPT_GRACE", "100ms");
    test_process *consumer = start_with(f, FULL, CONSUMER);
    broker_wait_for_consumer(f->broker, s.consumer);
    scene_publish(&s, .id = "1", .body = "hang");
    assert_int_equal(process_wait(consumer), 1);
    assert_string_equal(sql_text(f->db, "SELECT max(cause) FROM txbox.mark"), "hung");
}

static int flood(const char *ending)
{
    txbox_log_configure(&(txbox_settings){0}); /* the level debug, which is not throttled */
    txbox_log_to_stderr();
    for (int i = 1; i <= FLOOD_LINES; i++)
        txbox_log(TXBOX_LOG_DEBUG, "flood", NULL, "line %d", i);
    printf("%s\n", fcntl(STDERR_FILENO, F_GETFL) & O_NONBLOCK ? "changed" : "still blocking");
    fflush(stdout);
    if (strcmp(ending, "kill") == 0)
        raise(SIGKILL);
    if (strcmp(ending, "pause") == 0)
        pause();
    return 0;
}

static bool has_read_report(const named_pipe *pipe, char *text, size_t capacity)
{
    size_t size = strlen(text);
    return read(pipe->fd, text + size, capacity - size - 1) > 0 &&
           strstr(text, "log.dropped") != NULL;
}

static void the_queue_is_bounded_and_what_it_drops_is_counted(fixture *f)
{
    const named_pipe *pipe = new_pipe(FULL);
    test_process *child = start_program(f, "sh", "-c", FULL, pipe->path, this_program(), "pause");
    process_wait_for_log(child, "still blocking");

    size_t capacity = (size_t)fcntl(pipe->fd, F_GETPIPE_SZ) + TXBOX_STDERR_QUEUE_BYTES + 1024;
    char *text = test_memory(capacity);
    wait_until(has_read_report(pipe, text, capacity));
    assert_int_equal(count_occurrences(text, "log.dropped"), 1);
    assert_contains(text, textf("lines=%zu\n", FLOOD_LINES - count_occurrences(text, "flood: ")));
}

static void a_stream_that_takes_lines_loses_none_however_the_process_ends(fixture *f)
{
    for (const char *const *ending = LIST("exit", "kill"); *ending != NULL; ending++)
        assert_int_equal(count_occurrences(run_program(f, this_program(), *ending).err, "flood: "),
                         FLOOD_LINES);
}

int main(int argc, char **argv)
{
    if (argc == 2)
        return flood(argv[1]);
    const struct CMUnitTest tests[] = {
        broker_test(a_full_pipe_stops_no_work_and_no_stop),
        rabbitmq_test(a_closed_pipe_kills_no_process),
        rabbitmq_test(a_failure_to_start_exits_despite_a_full_pipe),
        rabbitmq_test(the_watchdog_ends_a_hang_despite_a_full_pipe),
        plain_test(the_queue_is_bounded_and_what_it_drops_is_counted),
        plain_test(a_stream_that_takes_lines_loses_none_however_the_process_ends),
    };
    return run_fixture_tests(tests);
}
