# The shared and the static libtxbox. Both show only what include/ declares.

add_library(txbox SHARED $<TARGET_OBJECTS:txbox_objects>)
target_link_libraries(txbox PRIVATE txbox_internal)
target_link_options(txbox PRIVATE LINKER:--exclude-libs,ALL)
# Raise it whenever a program built with the last release's headers could misbehave.
set(txbox_abi 1)
set_target_properties(txbox PROPERTIES VERSION ${txbox_abi}.${PROJECT_VERSION} SOVERSION ${txbox_abi})

# An archive ignores visibility. Joined into one object, the hidden names can be made local.
set(joined "${PROJECT_BINARY_DIR}/txbox.o")
add_custom_command(
  OUTPUT "${joined}"
  COMMAND ${CMAKE_LINKER} -r $<TARGET_OBJECTS:txbox_objects> -o "${joined}"
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden "${joined}"
  DEPENDS txbox_objects $<TARGET_OBJECTS:txbox_objects>
  COMMAND_EXPAND_LISTS VERBATIM)
# That needs machine code, whatever the packager or the parent project asks for.
set_target_properties(txbox_objects PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)
if(CMAKE_C_FLAGS MATCHES "-flto")
  target_compile_options(txbox_objects PRIVATE -fno-lto)
endif()

set(txbox_link_flags ${txbox_deps_LDFLAGS} -lunistring -lm -pthread)
add_library(txbox_static STATIC "${joined}")
target_link_libraries(txbox_static INTERFACE "$<BUILD_INTERFACE:$<LINK_ONLY:txbox_internal>>"
                      "$<INSTALL_INTERFACE:${txbox_link_flags}>")
set_target_properties(txbox_static PROPERTIES OUTPUT_NAME txbox LINKER_LANGUAGE C)

foreach(library txbox txbox_static)
  target_include_directories(${library} INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
endforeach()

# A parent project gets the static one unless it asks, so that its programs run wherever they go.
add_library(txbox::txbox_static ALIAS txbox_static)
if(PROJECT_IS_TOP_LEVEL OR BUILD_SHARED_LIBS)
  add_library(txbox::txbox ALIAS txbox)
else()
  add_library(txbox::txbox ALIAS txbox_static)
endif()
