# The targets need clang, so they have a build of their own. This one compiles them for the linters.
add_test(NAME fuzz_test COMMAND "${PROJECT_SOURCE_DIR}/dev" fuzz --quick)
