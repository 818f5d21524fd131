cmake_minimum_required(VERSION 3.22)
project(txbox VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Transactional outbox relay and idempotent consumer for PostgreSQL")

option(TXBOX_WITH_KAFKA "Support Kafka, through librdkafka" ON)
option(TXBOX_WITH_RABBITMQ "Support RabbitMQ, through rabbitmq-c" ON)
option(TXBOX_CLI "Build the txbox program, which needs libcurl" ${PROJECT_IS_TOP_LEVEL})
option(TXBOX_INSTALL "Add install rules" ${PROJECT_IS_TOP_LEVEL})
option(TXBOX_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(TXBOX_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TXBOX_WERROR "Treat compiler warnings as errors" OFF)
option(TXBOX_TESTS "Build the tests, which need cmocka" ${TXBOX_SANITIZE})

if(NOT TXBOX_WITH_KAFKA AND NOT TXBOX_WITH_RABBITMQ)
  message(FATAL_ERROR "txbox needs a broker: turn on TXBOX_WITH_KAFKA or TXBOX_WITH_RABBITMQ")
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
  endif()
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_compile_definitions(_GNU_SOURCE)
# Assertions stay on: stopping is safer than carrying on wrongly.
add_compile_options(-UNDEBUG -Wall -Wextra -Wshadow -Wformat=2 -Wno-missing-field-initializers
                    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>"
                    $<$<BOOL:${TXBOX_WERROR}>:-Werror>)
if(TXBOX_SANITIZE)
  add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
set(txbox_modules libpq jansson inih libxxhash libcrypto libmicrohttpd)
set(txbox_folders core/base core/resilience core/store core/http core/service consumer)
if(TXBOX_WITH_KAFKA)
  list(APPEND txbox_modules rdkafka)
  list(APPEND txbox_folders core/broker/kafka)
endif()
if(TXBOX_WITH_RABBITMQ)
  list(APPEND txbox_modules librabbitmq libssl)
  list(APPEND txbox_folders core/broker/rabbitmq)
endif()
pkg_check_modules(txbox_deps REQUIRED IMPORTED_TARGET ${txbox_modules})
find_library(TXBOX_UNISTRING unistring REQUIRED)

include(cmake/sources.cmake)

# What the project's own code compiles and links with.
add_library(txbox_internal INTERFACE)
target_include_directories(txbox_internal INTERFACE . include "${TXBOX_GENERATED}")
target_link_libraries(txbox_internal INTERFACE PkgConfig::txbox_deps ${TXBOX_UNISTRING}
                      Threads::Threads m)

# libtxbox: core/ and consumer/.
file(GLOB broker_sources CONFIGURE_DEPENDS core/broker/*.c)
file(GLOB migrations CONFIGURE_DEPENDS schema/*.sql)
add_library(txbox_objects OBJECT ${broker_sources})
txbox_add_folders(txbox_objects ${txbox_folders})
txbox_embed(txbox_objects migrations schema/migrations.h ${migrations})
target_link_libraries(txbox_objects PRIVATE txbox_internal)
target_compile_definitions(txbox_objects PRIVATE TXBOX_VERSION="${PROJECT_VERSION}")
foreach(broker TXBOX_WITH_KAFKA TXBOX_WITH_RABBITMQ)
  if(${broker})
    target_compile_definitions(txbox_objects PRIVATE ${broker})
  endif()
endforeach()
include(cmake/libraries.cmake)

if(TXBOX_CLI)
  # Everything but cli/, with its internal names visible: for the program and the tests.
  add_library(txbox_parts STATIC $<TARGET_OBJECTS:txbox_objects>)
  txbox_add_folders(txbox_parts relay admin)
  pkg_check_modules(txbox_curl REQUIRED IMPORTED_TARGET libcurl)
  target_link_libraries(txbox_parts PUBLIC txbox_internal PkgConfig::txbox_curl)

  add_executable(txbox_cli)
  txbox_add_folders(txbox_cli cli)
  target_link_libraries(txbox_cli PRIVATE txbox_parts)
  set_target_properties(txbox_cli PROPERTIES OUTPUT_NAME txbox)
endif()

if(TXBOX_INSTALL)
  include(cmake/install.cmake)
endif()
if(TXBOX_INSTALL AND TXBOX_CLI AND PROJECT_IS_TOP_LEVEL)
  include(cmake/package.cmake)
endif()
if(TXBOX_EXAMPLES)
  add_subdirectory(examples)
endif()
if(TXBOX_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
