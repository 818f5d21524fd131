target_compile_definitions(packaging_shared PUBLIC
  TXBOX_BUILD_DIR="${PROJECT_BINARY_DIR}"
  USER_CFLAGS="$<$<BOOL:${TXBOX_SANITIZE}>:-fsanitize=address$<COMMA>undefined>")
add_dependencies(packaging_programs txbox_installable)
