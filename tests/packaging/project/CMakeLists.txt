# A user's project. With -DREPOSITORY=URL it fetches txbox; otherwise it finds an install.
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES C)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(txbox GIT_REPOSITORY "${REPOSITORY}" GIT_TAG main)
  FetchContent_MakeAvailable(txbox)
else()
  find_package(txbox 0.2 REQUIRED)
endif()

add_executable(handler ../handler_program.c)
target_link_libraries(handler PRIVATE txbox::txbox)

add_executable(static_handler ../handler_program.c)
target_link_libraries(static_handler PRIVATE txbox::txbox_static)
