#include "consumer/position/offsets.h"

#include "consumer/store/offsets.sql.h"
#include "core/base/json.h"
#include "core/base/memory.h"
#include "core/broker/stored_offsets.h"
#include "core/store/row.h"

#include <inttypes.h>
#include <stdio.h>

bool txbox_offsets_are_due(txbox_source *source)
{
    return txbox_source_offsets_are_due(source);
}

bool txbox_offsets_have_moved(txbox_source *source)
{
    return txbox_source_offsets_have_moved(source);
}

static void set_number(json_t *object, const char *name, int64_t number)
{
    json_object_set_new(object, name, json_integer(number));
}

static json_t *cleared_to_json(const txbox_stored_offset *offset)
{
    json_t *counts = json_object();
    for (size_t i = 0; i < offset->cleared_count; i++) {
        char origin[24];
        snprintf(origin, sizeof origin, "%" PRId64, offset->cleared[i].origin);
        set_number(counts, origin, offset->cleared[i].partitions);
    }
    return counts;
}

/* The names are those of txbox.kafka_offset. */
static void append_json(const txbox_stored_offset *offset, void *list)
{
    const txbox_partition_position *position = &offset->position;
    json_t *row = json_pack("{s:s, s:i}", "topic", offset->topic, "partition", offset->partition);
    json_array_append_new(list, row);
    if (offset->kind == TXBOX_POSITION_NONE)
        return;
    set_number(row, "topic_version", position->topic_version);
    set_number(row, "next_offset", position->offset);
    set_number(row, "anchor_offset", position->anchor_offset);
    set_number(row, "fingerprint", position->fingerprint);
    set_number(row, "newest_ms", position->newest_ms);
    set_number(row, "start_ms", offset->start_ms);
    set_number(row, "first_partition_count", offset->first_partition_count);
    json_object_set_new(row, "starts_late", json_boolean(position->starts_late));
    json_object_set_new(row, "is_first", json_boolean(offset->kind == TXBOX_POSITION_FIRST));
    json_object_set_new(row, "cleared", cleared_to_json(offset));
    json_object_set_new(row, "hold", txbox_json_text(txbox_bytes_of(offset->hold)));
}

void txbox_offsets_queue(txbox_source *source, txbox_db *db, int64_t owner)
{
    json_t *list = json_array();
    txbox_buffer text = {0};
    txbox_source_export_offsets(source, append_json, list);
    txbox_json_print(&text, list);
    txbox_db_queue(db, sql_sync_offsets, owner, text.data);
    txbox_buffer_free(&text);
    json_decref(list);
}

static int64_t number_of(const json_t *row, const char *name)
{
    return json_integer_value(json_object_get(row, name));
}

/* Borrows from `row`. The caller frees `cleared`. */
static txbox_stored_offset from_json(const json_t *row)
{
    json_t *counts = json_object_get(row, "cleared"), *count;
    txbox_cleared_count *cleared = txbox_alloc(json_object_size(counts) + 1, sizeof *cleared);
    size_t cleared_count = 0;
    const char *origin;
    json_object_foreach (counts, origin, count) {
        cleared[cleared_count++] =
            (txbox_cleared_count){strtoll(origin, NULL, 10), (int32_t)json_integer_value(count)};
    }
    bool is_stored = json_object_get(row, "next_offset") != NULL;
    return (txbox_stored_offset){
        .topic = json_string_value(json_object_get(row, "topic")),
        .partition = (int32_t)number_of(row, "partition"),
        .kind = is_stored ? TXBOX_POSITION_KNOWN : TXBOX_POSITION_NONE,
        .position = {.topic_version = number_of(row, "topic_version"),
                     .offset = number_of(row, "next_offset"),
                     .anchor_offset = number_of(row, "anchor_offset"),
                     .fingerprint = number_of(row, "fingerprint"),
                     .newest_ms = number_of(row, "newest_ms"),
                     .starts_late = json_is_true(json_object_get(row, "starts_late"))},
        .start_ms = number_of(row, "start_ms"),
        .first_partition_count = (int32_t)number_of(row, "first_partition_count"),
        .may_adopt = json_is_true(json_object_get(row, "may_adopt")),
        .cleared = cleared,
        .cleared_count = cleared_count,
        .hold = json_string_value(json_object_get(row, "hold"))};
}

void txbox_offsets_take(txbox_source *source, const PGresult *rows)
{
    size_t count = rows != NULL ? (size_t)PQntuples(rows) : 0;
    json_t *list = json_array();
    txbox_stored_offset *offsets = txbox_alloc(count + 1, sizeof *offsets);
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(list, json_loads(txbox_row_text(rows, (int)i, 0), 0, NULL));
        offsets[i] = from_json(json_array_get(list, i));
    }
    txbox_source_import_offsets(source, offsets, count);
    for (size_t i = 0; i < count; i++)
        free((void *)offsets[i].cleared);
    free(offsets);
    json_decref(list);
}
