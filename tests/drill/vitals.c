/* What must stay flat in a soak: the elders' memory and descriptors, and the size of the schema. */
#include "drill.h"

#include <glob.h>
#include <inttypes.h>

/* Each may rise by a half and by its slack: a peak depends on which faults have come by. */
static const struct {
    const char *name;
    int64_t slack;
} kinds[VITALS] = {
    [RELAY_KIB] = {"relay KiB", 4096},        [CONSUMER_KIB] = {"consumer KiB", 4096},
    [RELAY_FILES] = {"relay descriptors", 0}, [CONSUMER_FILES] = {"consumer descriptors", 0},
    [SCHEMA_KIB] = {"schema KiB", 16384},
};

static int64_t resident_kib(const actor *a)
{
    const char *status = read_file(textf("/proc/%d/status", process_id(a->process)));
    return strtoll(strstr(status, "VmRSS:") + strlen("VmRSS:"), NULL, 10);
}

static int64_t descriptors(const actor *a)
{
    glob_t found;
    assert_int_equal(glob(textf("/proc/%d/fd/*", process_id(a->process)), 0, NULL, &found), 0);
    int64_t count = (int64_t)found.gl_pathc;
    globfree(&found);
    return count;
}

void vitals_sample(vitals *v, drill *d)
{
    const actor *relay = actor_of(d, RELAY, 0), *consumer = actor_of(d, CONSUMER, 0);
    assert_int_equal(relay->lives + consumer->lives, 2);
    assert_true(v->count < SAMPLES_MAX);
    int64_t *sample = v->samples[v->count++];
    sample[RELAY_KIB] = resident_kib(relay);
    sample[CONSUMER_KIB] = resident_kib(consumer);
    sample[RELAY_FILES] = descriptors(relay);
    sample[CONSUMER_FILES] = descriptors(consumer);
    sample[SCHEMA_KIB] =
        sql_int(d->f->db, "SELECT sum(pg_total_relation_size(oid))::bigint / 1024 FROM pg_class"
                          " WHERE relnamespace = 'txbox'::regnamespace AND relkind = 'r'");
    printf("vitals:");
    for (int i = 0; i < VITALS; i++)
        printf("%s %" PRId64 " %s", i > 0 ? "," : "", sample[i], kinds[i].name);
    printf("\n");
}

static int64_t peak(const vitals *v, int kind, int from, int to)
{
    int64_t most = 0;
    for (int i = from; i < to; i++)
        most = v->samples[i][kind] > most ? v->samples[i][kind] : most;
    return most;
}

void vitals_check(const vitals *v)
{
    bool is_flat = true;
    if (v->count < 4)
        fail_test("the soak was too short to tell");
    for (int i = 0; i < VITALS; i++) {
        int64_t early = peak(v, i, 0, v->count / 2), late = peak(v, i, v->count / 2, v->count);
        printf("%s: at most %" PRId64 " in the first half, %" PRId64 " in the second\n",
               kinds[i].name, early, late);
        is_flat &= late <= early + early / 2 + kinds[i].slack;
    }
    if (!is_flat)
        fail_test("something grew during the soak");
}
