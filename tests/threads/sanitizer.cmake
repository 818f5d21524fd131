# Puts ThreadSanitizer, and the C11 threads that it can see, in every target that follows.
add_library(c11_threads SHARED "${CMAKE_CURRENT_LIST_DIR}/c11_threads.c")
set_target_properties(c11_threads PROPERTIES C_VISIBILITY_PRESET default)
link_libraries(-Wl,--push-state,--no-as-needed $<BUILD_INTERFACE:c11_threads> -Wl,--pop-state)
add_compile_options(-O1 -fsanitize=thread)
add_link_options(-fsanitize=thread)
