target_compile_definitions(outbox_publishers_test PRIVATE
                           TXBOX_PUBLISHERS="${PROJECT_SOURCE_DIR}/examples/publishers")
