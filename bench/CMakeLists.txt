add_executable(bench_tool)
txbox_add_folders(bench_tool bench/tool)
target_link_libraries(bench_tool PRIVATE txbox_parts)
