#include "support/server.h"

#include <unistd.h>

#include "support/lifetime.h"
#include "support/process.h"

#define SCRIPTS TXBOX_SOURCE_DIR "/scripts/servers/"

enum { ARGUMENTS_MAX = 32 };

static const char scratch_script[] = SCRIPTS "scratch.sh";
static const char *scratch;

static const char *first_line(const char *text)
{
    return test_copy(text, strcspn(text, "\n"));
}

static const char *run_script(const char *const *argv)
{
    return output_of(process_run(argv, LIST("TXBOX_TEST_NO_SYNC=1"), NULL));
}

static void remove_scratch(void *dir)
{
    scratch = NULL;
    run_script(LIST(scratch_script, "remove", dir));
    processes_end(false);
}

const char *scratch_dir(void)
{
    if (scratch == NULL) {
        scratch = first_line(run_script(LIST(scratch_script, "new")));
        defer(remove_scratch, (void *)scratch);
        run_script(LIST(scratch_script, "guard", scratch, textf("%d", getpid())));
    }
    return scratch;
}

const char *scratch_file(const char *name, const char *content)
{
    const char *path = textf("%s/%s", scratch_dir(), name);
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fputs(content, file);
    assert_int_equal(fclose(file), 0);
    return path;
}

const char *read_file(const char *path)
{
    char *text = NULL;
    size_t capacity = 0;
    FILE *file = fopen(path, "re");
    if (file == NULL)
        fail_test("cannot read %s", path);
    ssize_t size = getdelim(&text, &capacity, '\0', file);
    fclose(file);
    defer(free, text);
    return size > 0 ? text : "";
}

int free_port(void)
{
    return (int)strtol(run_script(LIST(scratch_script, "port", scratch_dir())), NULL, 10);
}

static const char *act(const test_server *server, const char *action, const char *const *arguments)
{
    const char *argv[ARGUMENTS_MAX + 1] = {server->script, action, server->dir};
    for (size_t count = 3; arguments != NULL && *arguments != NULL; count++) {
        assert_true(count < ARGUMENTS_MAX);
        argv[count] = *arguments++;
    }
    return run_script(argv);
}

test_server *server_start(const char *name, const char *const *options)
{
    test_server *server = test_memory(sizeof *server);
    server->script = textf(SCRIPTS "%s.sh", name);
    server->dir = textf("%s/%s", scratch_dir(), unique_name(name));
    server->url = first_line(act(server, "start", options));
    return server;
}

const char *server_run(const test_server *server, const char *const *action_and_arguments)
{
    return act(server, action_and_arguments[0], action_and_arguments + 1);
}

const char *server_file(const test_server *server, const char *name)
{
    return textf("%s/%s", server->dir, name);
}

int server_port(const test_server *server, const char *name)
{
    return (int)strtol(read_file(server_file(server, name)), NULL, 10);
}
