#include "core/broker/stored_offsets.h"

#include "core/broker/driver.h"

bool txbox_source_offsets_are_due(txbox_source *source)
{
    return source->partition_ops != NULL && source->partition_ops->are_due(source);
}

bool txbox_source_offsets_have_moved(txbox_source *source)
{
    return source->partition_ops != NULL && source->partition_ops->have_moved(source);
}

void txbox_source_export_offsets(txbox_source *source, txbox_offset_visitor *visit, void *user)
{
    if (source->partition_ops != NULL)
        source->partition_ops->export_offsets(source, visit, user);
}

void txbox_source_import_offsets(txbox_source *source, const txbox_stored_offset *offsets,
                                 size_t count)
{
    if (source->partition_ops != NULL)
        source->partition_ops->import_offsets(source, offsets, count);
}

void txbox_source_pause(txbox_source *source, txbox_receipt receipt, bool is_paused)
{
    if (source->partition_ops != NULL)
        source->partition_ops->pause(source, receipt, is_paused);
}
