/* Runs one drill on one broker. scripts/dev/drill.sh explains the arguments:
 *
 *     run_program kafka|rabbitmq NAME SEED SECONDS RATE
 *     run_program list
 */
#include "fault.h"

enum { SOAK_S = 20 * 60, TIMES_ALONE = 3 };

/* What else can take a message from its owner, or hide from it how far it came. */
static const char *const around_calls[] = {"consumer_killed",
                                           "both_consumers_killed",
                                           "consumer_frozen",
                                           "consumers_restarted",
                                           "rebalance",
                                           "crash_after_admission",
                                           "crash_before_commit",
                                           "crash_after_commit",
                                           "consumer_crash_at_any_packet",
                                           "commit_reply_lost",
                                           "backends_terminated",
                                           "database_crashed",
                                           "database_crashed_before_flush",
                                           "database_cut",
                                           "database_silent",
                                           "broker_cut",
                                           NULL};

static drill_plan plan;
static drill_schedule schedule = {.times = 1};

static void promises_hold(fixture *f)
{
    drill_run(drill_start(f, plan), schedule);
}

static int list_faults(void)
{
    for (int i = 0; fault_at(i) != NULL; i++)
        puts(fault_at(i)->name);
    return 0;
}

static const fault *find_fault(const char *name)
{
    int i = 0;
    while (fault_at(i) != NULL && strcmp(fault_at(i)->name, name) != 0)
        i++;
    return fault_at(i);
}

/* Returns what the rig needs, or -1 for an unknown name. */
static int choose_schedule(const char *name)
{
    const fault *one = find_fault(name);
    if (one != NULL) {
        schedule.only = name;
        schedule.times = TIMES_ALONE;
        return one->needs | NO_ELDERS;
    }
    schedule.singly = strcmp(name, "each") == 0;
    schedule.is_lossless = strcmp(name, "lossless") == 0;
    schedule.soak = strcmp(name, "soak") == 0;
    if (schedule.soak && schedule.seconds == 0)
        schedule.seconds = SOAK_S;
    if (schedule.soak)
        return 0;
    if (strcmp(name, "calls") == 0) {
        schedule.among = around_calls;
        return WITH_CALLS | NO_ELDERS;
    }
    if (strcmp(name, "cluster") == 0)
        return THREE_NODES | NO_ELDERS;
    return schedule.singly || schedule.is_lossless || strcmp(name, "mix") == 0 ? NO_ELDERS : -1;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "list") == 0)
        return list_faults();
    if (argc != 6) {
        fputs("Run this through ./dev drill\n", stderr);
        return 2;
    }
    int broker = strcmp(argv[1], "kafka") == 0 ? ON_KAFKA : ON_RABBITMQ;
    plan.seed = (unsigned)strtoul(argv[3], NULL, 10);
    schedule.seconds = (int)strtol(argv[4], NULL, 10);
    plan.rate = (int)strtol(argv[5], NULL, 10);
    int needs = choose_schedule(argv[2]);
    if (needs < 0) {
        fprintf(stderr, "There is no drill '%s'. See: ./dev drill --list\n", argv[2]);
        return 2;
    }
    if (needs & (ON_KAFKA | ON_RABBITMQ) & ~broker) {
        printf("%s is a fault of the other broker\n", argv[2]);
        return 0;
    }
    plan.rig = broker | needs | (needs & THREE_NODES ? 0 : ONE_NODE) |
               (needs & SMALL_DISK ? 0 : ROOMY_DISK);
    const struct CMUnitTest tests[] = {plain_test(promises_hold)};
    return run_fixture_tests(tests);
}
