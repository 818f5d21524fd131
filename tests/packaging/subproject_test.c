#include "packaging/user.h"

/* Of the files as they are now, so that this works with uncommitted changes, and without .git. */
static void make_repository(fixture *f)
{
    shell(f,
          "export GIT_CONFIG_GLOBAL=/dev/null; git init -q -b main txbox; "
          "git -C txbox --work-tree '%s' add CMakeLists.txt admin cli cmake consumer core "
          "include relay schema; "
          "git -C txbox -c user.name=test -c user.email=test@localhost commit -qm test",
          TXBOX_SOURCE_DIR);
}

/* A whole build can outlast the usual wait limit. */
static void fetch_and_build(fixture *f, const char *options)
{
    make_repository(f);
    shell(f, "cmake -S '%s' -B build -G Ninja -DREPOSITORY=file://$PWD/txbox %s", USER_PROJECT,
          options);
    test_process *build = start_program(f, "ninja", "-C", textf("%s/build", scratch_dir()));
    wait_until_within(600, !process_is_running(build));
    assert_int_equal(process_wait(build), 0);
}

static void assert_nothing_leaks_into_the_parent(fixture *f)
{
    const char *command =
        shell(f, "grep '\"command\".*handler_program' build/compile_commands.json");
    const char *const *flag = LIST(" -W", " -D", " -U", " -f", " -O", " -std", "generated");
    for (; *flag != NULL; flag++)
        assert_lacks(command, *flag);
    assert_lacks(shell(f, "cat build/CMakeCache.txt"), "-lcmocka");
    assert_string_equal(shell(f, "cmake --install build --prefix usr >&2; cat build/install_*"),
                        "");
}

static void a_subproject_without_kafka_is_linked_statically_and_leaks_nothing(fixture *f)
{
    fetch_and_build(f, "-DTXBOX_WITH_KAFKA=OFF");
    assert_nothing_leaks_into_the_parent(f);
    assert_lacks(libraries_of(f, "build/handler"), "libtxbox");
    assert_lacks(shell(f, "cat build/build.ninja"), "rdkafka");
    assert_applies_a_message(f, TXBOX_PROGRAM, "build/handler");
}

static void a_subproject_without_rabbitmq_can_be_shared_and_have_the_program(fixture *f)
{
    fetch_and_build(f, "-DTXBOX_WITH_RABBITMQ=OFF -DTXBOX_CLI=ON -DBUILD_SHARED_LIBS=ON");
    assert_nothing_leaks_into_the_parent(f);
    assert_contains(libraries_of(f, "build/handler"), "[libtxbox.so.1]");
    assert_lacks(shell(f, "cat build/build.ninja"), "librabbitmq");
    assert_applies_a_message(f, "build/_deps/txbox-build/txbox", "build/handler");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_with(a_subproject_without_kafka_is_linked_statically_and_leaks_nothing,
                  EMPTY_DATABASE | RABBITMQ),
        test_with(a_subproject_without_rabbitmq_can_be_shared_and_have_the_program,
                  EMPTY_DATABASE | KAFKA),
    };
    return run_fixture_tests(tests);
}
