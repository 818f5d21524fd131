# Turns files into C at build time. Run as: cmake -DKIND=... -DINPUTS=... -DOUTPUT=... -P embed.cmake
#
#   statements  each "-- name: NAME" section of an .sql file becomes sql_NAME[]
#   files       each name.sql becomes a row {"name", "..."}
#   asset       page.html becomes page_html[]

function(c_literal text result)
  string(HEX "${text}" hex)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  set(${result} "\"${escaped}\"" PARENT_SCOPE)
endfunction()

set(code "")
foreach(input IN LISTS INPUTS)
  file(READ "${input}" text)
  cmake_path(GET input FILENAME file)

  if(KIND STREQUAL "files")
    cmake_path(GET input STEM name)
    c_literal("${text}" literal)
    string(APPEND code "{\"${name}\", ${literal}},\n")
  elseif(KIND STREQUAL "asset")
    string(MAKE_C_IDENTIFIER "${file}" name)
    c_literal("${text}" literal)
    string(APPEND code "static const char ${name}[] = ${literal};\n")
  else()
    string(FIND "${text}" "-- name: " start REVERSE)
    while(start GREATER_EQUAL 0)
      string(SUBSTRING "${text}" ${start} -1 statement)
      string(SUBSTRING "${text}" 0 ${start} text)
      string(REGEX MATCH "^-- name: ([a-z0-9_]+)" _ "${statement}")
      set(name "${CMAKE_MATCH_1}")
      string(REGEX REPLACE "\n *--[^\n]*" "" statement "\n${statement}")
      string(STRIP "${statement}" statement)
      c_literal("${statement}" literal)
      string(PREPEND code "static const char sql_${name}[] = ${literal};\n")
      string(FIND "${text}" "-- name: " start REVERSE)
    endwhile()
  endif()
endforeach()

file(WRITE "${OUTPUT}" "/* Generated; do not edit. */\n${code}")
