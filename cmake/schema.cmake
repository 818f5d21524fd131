# Builds schema/ into the library.

txbox_embed(txbox_objects asset schema/migrate.sql.h "${PROJECT_SOURCE_DIR}/schema/migrate.sql")

file(GLOB migrations CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/schema/tables/*.sql")
txbox_embed(txbox_objects files schema/migrations.h ${migrations})

set(code_folder "${PROJECT_SOURCE_DIR}/schema/code")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${code_folder}/order.txt")
file(STRINGS "${code_folder}/order.txt" code_files REGEX "^[a-z]")
list(TRANSFORM code_files REPLACE ".+" "${code_folder}/\\0.sql")

file(GLOB unlisted CONFIGURE_DEPENDS "${code_folder}/*.sql")
list(REMOVE_ITEM unlisted ${code_files})
if(unlisted)
  message(FATAL_ERROR "schema/code/order.txt does not list ${unlisted}")
endif()
txbox_embed(txbox_objects files schema/code.h ${code_files})
