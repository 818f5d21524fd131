add_library(one_at_a_time MODULE relay/resolver/one_at_a_time.c)
target_compile_options(one_at_a_time PRIVATE -fno-sanitize=all)
target_link_options(one_at_a_time PRIVATE -fno-sanitize=all)
add_dependencies(relay_names_test one_at_a_time)
