find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(TEST_LIBRARIES REQUIRED IMPORTED_TARGET GLOBAL
                  cmocka libpq jansson rdkafka librabbitmq libcurl)

add_library(test_support STATIC
  broker.c check.c database.c fixture.c http.c kafka.c lifetime.c process.c proxy.c rabbitmq.c
  server.c url.c)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test_support PUBLIC PkgConfig::TEST_LIBRARIES Threads::Threads)
target_compile_definitions(test_support PUBLIC
  TXBOX_PROGRAM="$<TARGET_FILE:txbox_cli>"
  TXBOX_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_dependencies(test_support txbox_cli)

add_executable(support_test support_test.c)
target_link_libraries(support_test PRIVATE test_support)
add_test(NAME support_test COMMAND support_test)
