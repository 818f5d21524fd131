#include "scene.h"

#include <glob.h>

int calls_for(const scene *s, const char *id)
{
    int count = 0;
    for (int i = 0; i < s->call_count; i++)
        count += strcmp(s->calls[i].id, id) == 0;
    return count;
}

/* Returns how many calls its message has made now. */
static int record(scene *s, txbox_http_call *call, const char *id)
{
    pthread_mutex_lock(&s->lock);
    if (s->call_count == CALLS_MAX)
        abort();
    seen_call *seen = &s->calls[s->call_count];
    snprintf(seen->id, sizeof seen->id, "%s", id);
    snprintf(seen->key, sizeof seen->key, "%s", txbox_http_header(call, "Idempotency-Key"));
    seen->time_left_ms = strtol(txbox_http_header(call, "Time-Left"), NULL, 10);
    seen->at_ms = now_ms();
    seen->in_flight = ++s->in_flight;
    s->call_count++;
    if (s->in_flight > s->most_in_flight)
        s->most_in_flight = s->in_flight;
    int count = calls_for(s, id);
    pthread_mutex_unlock(&s->lock);
    return count;
}

static bool has_word(const txbox_http_request *request, const char *word)
{
    return memmem(request->body.data, request->body.size, word, strlen(word)) != NULL;
}

static void work_in_turn(scene *s)
{
    pthread_mutex_lock(&s->lock);
    for (int place = s->queued++; place >= s->served + s->capacity;)
        pthread_cond_wait(&s->has_served, &s->lock);
    pthread_mutex_unlock(&s->lock);
    sleep_ms(s->takes_ms);
    pthread_mutex_lock(&s->lock);
    s->served++;
    pthread_cond_broadcast(&s->has_served);
    pthread_mutex_unlock(&s->lock);
}

static void serve(txbox_http_call *call, const txbox_http_request *request, void *user)
{
    scene *s = user;
    unsigned status = s->status;
    int nth = record(s, call, request->path + 1);
    /* Once its caller is long gone, a call must not keep one of the server's connections. */
    int64_t until_ms = now_ms() + strtol(txbox_http_header(call, "Time-Left"), NULL, 10) + 5000;
    while (s->holds && now_ms() < until_ms)
        sleep_ms(5);
    if (s->capacity > 0)
        work_in_turn(s);
    s->in_flight--;

    bool is_busy = has_word(request, "busy") && nth == 1;
    if (has_word(request, "poison"))
        status = 500;
    if (has_word(request, "declined"))
        status = 422;
    char receipt[32];
    snprintf(receipt, sizeof receipt, "receipt %d", nth);
    txbox_http_reply(call, is_busy ? 429 : status, "text/plain", txbox_bytes_of(receipt),
                     is_busy ? LIST("Retry-After", "2") : NULL);
}

void hold_replies(scene *s)
{
    fixture_set(s->f, "TXBOX_CALL_TIMEOUT", "2m");
    fixture_set(s->f, "TXBOX_ATTEMPT_TIMEOUT", "3m");
    s->holds = true;
}

void start_service(scene *s)
{
    txbox_error err;
    if (txbox_http_start(&s->server, textf("127.0.0.1:%d", s->port), serve, s, &err) != TXBOX_OK)
        fail_test("%s", err.text);
}

void stop_service(scene *s)
{
    s->holds = false;
    if (s->server != NULL)
        txbox_http_stop(s->server);
    s->server = NULL;
}

static void end_scene(void *s)
{
    stop_service(s);
}

scene *new_scene(fixture *f)
{
    scene *s = test_memory(sizeof *s);
    s->f = f;
    s->consumer = broker_new_consumer(f->broker);
    s->topic = broker_new_consumer_topic(f->broker, 2);
    s->status = 200;
    s->port = free_port();
    pthread_mutex_init(&s->lock, NULL);
    pthread_cond_init(&s->has_served, NULL);
    start_service(s);
    defer(end_scene, s);

    sql(f->db, "CREATE TABLE applied (n serial, id text UNIQUE, key text, reply text, attempt int,"
               "                      at timestamptz DEFAULT clock_timestamp());"
               "CREATE TABLE fault (kind text)");
    fixture_set(f, "CONSUMER", s->consumer);
    fixture_set(f, "TOPIC", s->topic);
    fixture_set(f, "SERVICE_URL", textf("http://127.0.0.1:%d", s->port));
    fixture_set(f, "TXBOX_WORKERS", "4");
    fixture_set(f, "TXBOX_RETRY_DELAY", "20ms");
    fixture_set(f, "TXBOX_RETRY_MAX_DELAY", "100ms");
    fixture_set(f, "TXBOX_BREAKER_OPEN_FOR", "200ms");
    fixture_set(f, "TXBOX_INSTANCE_HEARTBEAT", "100ms");
    return s;
}

test_process *start_caller(scene *s)
{
    s->metrics_port = free_port();
    test_process *caller = start_program(s->f, TXBOX_TEST_PROGRAMS "/resilience_caller_program",
                                         textf("--http-listen=127.0.0.1:%d", s->metrics_port));
    broker_wait_for_consumer(s->f->broker, s->consumer);
    return caller;
}

test_process *start_caller_with(scene *s, const char *variable)
{
    fixture own = *s->f, *shared = s->f;
    fixture_set(s->f = &own, variable, "1");
    test_process *caller = start_caller(s);
    s->f = shared;
    return caller;
}

void wait_until_ready(const scene *s)
{
    wait_until(http_get(s->metrics_port, "/readyz").status == 200);
}

static int count_worker_threads(const test_process *process)
{
    glob_t names;
    assert_int_equal(glob(textf("/proc/%d/task/*/comm", process_id(process)), 0, NULL, &names), 0);
    int count = 0;
    for (size_t i = 0; i < names.gl_pathc; i++) {
        char name[32] = "";
        FILE *file = fopen(names.gl_pathv[i], "re"); /* a thread may have ended since */
        if (file != NULL) {
            count += fgets(name, sizeof name, file) != NULL && strstr(name, "worker") != NULL;
            fclose(file);
        }
    }
    globfree(&names);
    return count;
}

void assert_workers_within(test_process *caller, int most)
{
    assert_in_range(count_worker_threads(caller), 1, most);
}

void stop_caller(scene *s, test_process *caller)
{
    test_db *db = s->f->db;
    wait_until(metric(s, "dependency_calls_in_flight", "") == 0);
    wait_for_int(db, 0,
                 "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
                 " AND state LIKE 'idle in transaction%%'");
    assert_int_equal(process_stop(caller), 0);
    wait_for_int(db, 0,
                 "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
                 " AND application_name LIKE 'txbox%%'");
    assert_int_equal(sql_int(db, "SELECT count(*) FROM applied a JOIN applied b USING (key)"
                                 " WHERE a.n < b.n AND substring(a.id, '\\d+')::int"
                                 "                   > substring(b.id, '\\d+')::int"),
                     0);
    assert_int_equal(sql_int(db, "SELECT count(*) FROM applied WHERE reply LIKE 'ignored%%'"), 0);
}

void send_messages(scene *s, const char *prefix, int count, int keys, const char *payload)
{
    for (int i = 1; i <= count; i++)
        broker_send(s->f->broker, .topic = s->topic, .key = textf("%s-%d", prefix, i % keys),
                    .id = textf("%s%d", prefix, i), .body = payload,
                    .headers = LIST("tenant", prefix));
    broker_flush(s->f->broker);
}

seen_call call_for(scene *s, const char *id, int nth)
{
    for (int i = 0; i < s->call_count; i++)
        if (strcmp(s->calls[i].id, id) == 0 && nth-- == 0)
            return s->calls[i];
    fail_test("%s made too few calls", id);
}

void wait_for_applied(scene *s, int count)
{
    wait_for_int(s->f->db, count, "SELECT count(*) FROM applied");
}

void assert_no_attempt_was_spent(scene *s)
{
    assert_int_equal(sql_int(s->f->db, "SELECT max(attempt) FROM applied"), 1);
}

int64_t count_parked(scene *s, const char *condition)
{
    return sql_int(s->f->db, "SELECT count(*) FROM txbox.parked WHERE %s", condition);
}

double metric(scene *s, const char *name, const char *label)
{
    http_reply reply;
    wait_until((reply = http_get(s->metrics_port, "/metrics")).status == 200);
    char *rest = textf("%s", reply.body), *prefix = textf("txbox_%s{", name);
    double sum = 0;
    for (char *line; (line = strsep(&rest, "\n")) != NULL;)
        if (strncmp(line, prefix, strlen(prefix)) == 0 && strstr(line, label) != NULL)
            sum += strtod(strrchr(line, ' '), NULL);
    return sum;
}

void set_live(scene *s, const char *name, const char *value)
{
    txbox_output(s->f, "config", "set", name, value);
}
