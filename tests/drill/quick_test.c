/* Each quick fault once on each broker, several at a time. `./dev drill` runs the rest. */
#include "drill.h"

static void run_quick_faults(fixture *f, int broker)
{
    drill_plan plan = {.rig = broker | ONE_NODE | ROOMY_DISK | NO_ELDERS, .seed = 1, .rate = 1000};
    /* A consumer stays frozen for as long as the faults within take. In a handler, a freeze that
     * outlasts the timeout rightly costs an attempt. */
    plan.attempt_timeout = "20s";
    drill_run(drill_start(f, plan), (drill_schedule){.times = 1, .quick_only = true});
}

static void promises_hold_through_faults_on_kafka(fixture *f)
{
    run_quick_faults(f, ON_KAFKA);
}

static void promises_hold_through_faults_on_rabbitmq(fixture *f)
{
    run_quick_faults(f, ON_RABBITMQ);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        plain_test(promises_hold_through_faults_on_kafka),
        plain_test(promises_hold_through_faults_on_rabbitmq),
    };
    return run_fixture_tests(tests);
}
