add_subdirectory("${PROJECT_SOURCE_DIR}/examples/payments" payments_example)
pkg_check_modules(grpc REQUIRED IMPORTED_TARGET grpc)
target_link_libraries(payments_shared PUBLIC payments_proto PkgConfig::grpc)
add_dependencies(payments_programs payments_api payments_worker)
