cmake_minimum_required(VERSION 3.22)
project(payments LANGUAGES C)

find_package(PkgConfig REQUIRED)
if(NOT TARGET txbox::txbox)
  pkg_check_modules(txbox REQUIRED IMPORTED_TARGET txbox)
  add_library(txbox::txbox ALIAS PkgConfig::txbox)
endif()
pkg_check_modules(api REQUIRED IMPORTED_TARGET libpq libmicrohttpd jansson)
pkg_check_modules(worker REQUIRED IMPORTED_TARGET libcurl>=7.84 libprotobuf-c)

find_program(PROTOC_C protoc-c REQUIRED)
execute_process(COMMAND ${PROTOC_C} --c_out=${PROJECT_BINARY_DIR} risk.proto
                WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS risk.proto)
add_library(payments_proto STATIC ${PROJECT_BINARY_DIR}/risk.pb-c.c)
target_include_directories(payments_proto SYSTEM PUBLIC ${PROJECT_BINARY_DIR})
target_link_libraries(payments_proto PUBLIC PkgConfig::worker)

add_executable(payments_api api.c accept.c)
target_link_libraries(payments_api PRIVATE txbox::txbox PkgConfig::api)

add_executable(payments_worker worker.c services.c)
target_link_libraries(payments_worker PRIVATE txbox::txbox payments_proto)
