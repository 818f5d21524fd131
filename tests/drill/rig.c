/* The servers, proxies and settings of a drill. */
#include "drill.h"

#include <errno.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

/* Short waits, so that many faults go by in little time. */
static const char *const settings[][2] = {
    {"TXBOX_DATABASE_TIMEOUT", "3s"},
    {"TXBOX_BROKER_TIMEOUT", "3s"},
    {"TXBOX_RELAY_LEASE", "1s"},
    {"TXBOX_RELAY_KEEP", "10s"},
    {"TXBOX_RETRY_DELAY", "10ms"},
    {"TXBOX_RETRY_MAX_ATTEMPTS", "4"},
    {"TXBOX_WORKERS", "2"},
    {"TXBOX_RABBITMQ_SHARDS", "2"},
    {"TXBOX_RABBITMQ_PREFETCH", "500"},
    {"TXBOX_KAFKA_OPTION_SESSION_TIMEOUT_MS", "1500"},
    {"TXBOX_KAFKA_OPTION_HEARTBEAT_INTERVAL_MS", "200"},
};

int roll(drill *d, int low, int high)
{
    return low + (int)(nrand48(d->dice) % (high - low + 1));
}

/* Processes crash here but the machine does not, so fsync would change nothing but the speed. */
test_server *drill_start_postgres(const char *option, const char *value)
{
    return server_start("postgres",
                        LIST("--set", "fsync=off", "--set", "checkpoint_timeout=30s", "--set",
                             "max_wal_size=256MB", "--set", "wal_keep_size=32MB", "--set",
                             "autovacuum_naptime=5s", option, value));
}

void drill_move_to(drill *d, test_server *server)
{
    output_of(process_run(LIST("rm", "-r", server_file(d->f->db_server, "data")), NULL, NULL));
    d->f->db_server = server;
    d->f->db->superuser_url =
        url_with_port(url_with_path(server->url, d->f->db->name), d->to_database->port);
    proxy_redirect(d->to_database, url_port(server->url));
    for (int i = 0; i < ACTORS; i++)
        proxy_redirect(d->actors[i].to_database, url_port(server->url));
    PQreset(d->f->db->conn);
}

test_server *drill_copy_database(drill *d)
{
    const char *script =
        "set -o pipefail; pg_dump --create \"$1\" | psql -Xq -v ON_ERROR_STOP=1 \"$2\"";
    const char *name = d->f->db->name;
    test_server *copy = drill_start_postgres(NULL, NULL);
    sql(db_connect(copy->url), "CREATE ROLE %s LOGIN", name);
    output_of(process_run(
        LIST("bash", "-c", script, "restore", url_with_path(d->f->db_server->url, name), copy->url),
        NULL, NULL));
    return copy;
}

void keep_outbox(drill *d, bool keeps)
{
    if (!keeps) {
        txbox_output(d->f, "config", "unset", "relay.keep");
        return;
    }
    txbox_output(d->f, "config", "set", "relay.keep", "1h");
    const char *since = sql_text(d->f->db, "SELECT now()");
    wait_for_int(
        d->f->db, PAIR,
        "SELECT count(*) FROM txbox.instance WHERE consumer IS NULL AND previous_seen_at > '%s'",
        since);
}

static void unmount(void *path)
{
    umount2(path, MNT_DETACH);
}

/* A file system in memory, which only this process and its children can see. */
static const char *mount_small_disk(void)
{
    char *path = textf("%s/disk", scratch_dir());
    assert_int_equal(mkdir(path, 0700), 0);
    if (unshare(CLONE_NEWNS) != 0 || mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("tmpfs", path, "tmpfs", 0, "size=256m") != 0)
        fail_test("cannot mount a small disk, which takes root: %s", strerror(errno));
    defer(unmount, path);
    output_of(process_run(LIST("chown", "postgres:", path), NULL, NULL));
    return path;
}

static void use_small_disk(drill *d, test_db *db)
{
    test_db *admin = db_as_superuser(db);
    sql(admin, "CREATE TABLESPACE small OWNER %s LOCATION '%s'", db->name, d->disk);
    sql(admin, "ALTER DATABASE %s SET default_tablespace = small", db->name);
}

void drill_create_tables(test_db *db)
{
    sql(db, "%s", read_file(TXBOX_SOURCE_DIR "/tests/drill/workload.sql"));
    sql(db, "%s", read_file(TXBOX_SOURCE_DIR "/tests/drill/checker.sql"));
    sql(db, "INSERT INTO counter SELECT generate_series(0, %d)", KEYS - 1);
}

static void start_database(drill *d)
{
    fixture *f = d->f;
    if (d->plan.rig & SMALL_DISK)
        d->disk = mount_small_disk();
    f->db_server = drill_start_postgres(NULL, NULL);
    test_db *direct = db_create(f->db_server->url);
    if (d->disk != NULL)
        use_small_disk(d, direct);
    d->to_database = proxy_to(direct->url);
    f->db = db_migrate(db_connect(d->to_database->url));
    f->db->superuser_url = url_with_port(direct->superuser_url, d->to_database->port);
    drill_create_tables(f->db);
    for (int i = 0; i < ACTORS; i++)
        d->actors[i].to_database = proxy_to(direct->url);
}

static const char *start_rabbitmq_cluster(drill *d)
{
    const char *hosts = url_hosts(d->nodes[0]->url);
    for (int i = 1; i < NODES; i++) {
        d->nodes[i] = server_start("rabbitmq", LIST("--joins", d->nodes[0]->dir));
        hosts = textf("%s,%s", hosts, url_hosts(d->nodes[i]->url));
    }
    return url_with_hosts(d->nodes[0]->url, hosts);
}

static void start_broker(drill *d)
{
    fixture *f = d->f;
    bool is_kafka = d->plan.rig & ON_KAFKA, is_cluster = d->plan.rig & THREE_NODES;
    f->broker_server = d->nodes[0] =
        is_kafka ? server_start("kafka", LIST("--brokers", is_cluster ? "3" : "1"))
                 : server_start("rabbitmq", NULL);
    f->broker = broker_open(f->broker_server->url);
    if (is_cluster && !is_kafka)
        fixture_set(f, "TXBOX_BROKER_URL", start_rabbitmq_cluster(d));
    d->topic = broker_new_consumer_topic(f->broker, d->partitions = PARTITIONS);
    d->consumer = broker_new_consumer(f->broker);
    if (is_cluster)
        return;

    /* Kafka names one address to all its clients, so they share a proxy. */
    test_proxy *shared = is_kafka ? proxy_to_kafka(f->broker_server) : NULL;
    for (int i = 0; i < ACTORS; i++)
        d->actors[i].to_broker = is_kafka ? shared : proxy_to(f->broker->url);
}

drill *drill_start(fixture *f, drill_plan plan)
{
    drill *d = test_memory(sizeof *d);
    *d = (drill){.f = f, .plan = plan, .dice = {0x330e, plan.seed & 0xffff, plan.seed >> 16}};
    start_database(d);
    start_broker(d);
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        fixture_set(f, settings[i][0], settings[i][1]);
    fixture_set(f, "TXBOX_ATTEMPT_TIMEOUT",
                plan.attempt_timeout != NULL ? plan.attempt_timeout : "5s");
    /* Only a soak runs for long enough to need its claims to expire. */
    if (!(plan.rig & NO_ELDERS))
        fixture_set(f, "TXBOX_CLAIM_RETENTION", "15s");
    gateway_open(d);

    for (int i = ACTORS - 1; i >= 0; i--) {
        actor *a = &d->actors[i];
        a->role = i < PAIR ? RELAY : CONSUMER;
        a->name = textf("%s%d", a->role == RELAY ? "relay" : "consumer", i % PAIR);
        actor_start(d, a);
        if (a->role == CONSUMER)
            broker_wait_for_consumer(f->broker, d->consumer);
    }
    d->writers = writers_start(f->db->url, d->topic, plan.rate, plan.seed);
    await_keys(d, 0, KEYS);
    return d;
}
