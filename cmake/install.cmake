include(GNUInstallDirs)

install(TARGETS txbox txbox_cli)
install(DIRECTORY include/ TYPE INCLUDE)

# Relative to the file itself, so that `cmake --install --prefix` works.
file(RELATIVE_PATH pc_to_prefix "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
string(REGEX REPLACE "/$" "" pc_to_prefix "${pc_to_prefix}")
configure_file(cmake/txbox.pc.in txbox.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/txbox.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
