target_link_options(operations_billing_program PRIVATE LINKER:--wrap=txbox_health_beat)
