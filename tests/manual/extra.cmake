target_compile_definitions(manual_shared PUBLIC
  TXBOX_LIBRARY_DIR="$<TARGET_FILE_DIR:txbox>")
add_dependencies(manual_programs txbox_installable)

# Installing and running a line of bash are the packaging tests' helpers.
cmake_language(DEFER CALL target_link_libraries manual_shared PUBLIC packaging_shared)
