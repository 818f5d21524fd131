# The first build of the old release takes longer than a test waits for a program.
add_test(NAME upgrade_old_release COMMAND "${CMAKE_CURRENT_LIST_DIR}/build_old_release.sh")
set_tests_properties(upgrade_old_release PROPERTIES FIXTURES_SETUP old_release)
set_tests_properties(upgrade_stored_test upgrade_live_test upgrade_migrate_test
                     PROPERTIES FIXTURES_REQUIRED old_release)
