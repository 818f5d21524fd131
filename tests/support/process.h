/* Child processes. They die with the test, their output is shown if it fails, and a sanitizer
 * report from one fails it. They inherit the environment without txbox's settings. */
#ifndef SUPPORT_PROCESS_H
#define SUPPORT_PROCESS_H

#include <signal.h>
#include <sys/types.h>

#include "support/check.h"

typedef struct test_process test_process;

typedef struct {
    int code; /* 128 + the signal, if one ended it */
    const char *out, *err;
} run_result;

/* `environment` holds NAME=value, and the last of a name wins. It and `input` may be NULL. */
test_process *process_start(const char *const *argv, const char *const *environment);
run_result process_run(const char *const *argv, const char *const *environment, const char *input);

/* Fails the test unless the exit code is 0. Returns standard output. */
const char *output_of(run_result result);

/* The test's own program. To run a handler in a child, start this with an argument for main. */
const char *this_program(void);

pid_t process_id(const test_process *process);
bool process_is_running(test_process *process);
void process_signal(test_process *process, int signal);
void process_freeze(test_process *process);
void process_thaw(test_process *process);

/* These wait for the end. The first two return the exit code. */
int process_wait(test_process *process);
int process_stop(test_process *process);  /* SIGTERM */
void process_kill(test_process *process); /* SIGKILL; fails if it had ended by itself */

/* Standard output and then standard error, so far. */
const char *process_log(test_process *process);
void process_wait_for_log(test_process *process, const char *part);

/* Of a running process. AddressSanitizer's quarantine counts too, unless the child has
 * ASAN_OPTIONS=quarantine_size_mb=0. */
size_t process_peak_rss_bytes(const test_process *process);

/* For the fixture. */
void processes_check_sanitizers(void);
void processes_end(bool show_output);

#endif
