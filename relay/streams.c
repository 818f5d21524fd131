#include "relay/streams.h"

#include "core/base/clock.h"
#include "core/store/params.h"
#include "core/store/row.h"
#include "core/store/trip.h"
#include "relay/streams.sql.h"

/* The columns of sql_load_streams. */
enum { ORIGIN, NOW, TOPIC, STREAM, CONFIRMED, RUN };

static txbox_code load_partition_counts(txbox_term *term, txbox_error *err)
{
    PGresult *rows;
    txbox_trip_begin(term->db);
    txbox_db_queue(term->db, sql_load_partition_counts, term->route_id);
    txbox_trip_send(term->db);
    if (txbox_trip_finish(term->db, &rows, err) != TXBOX_OK)
        return err->code;
    for (int row = 0; row < PQntuples(rows); row++)
        txbox_numbering_resume_partitions(term->numbering, txbox_row_bytes(rows, row, 0),
                                          (int32_t)txbox_row_int(rows, row, 1),
                                          (int32_t)txbox_row_int(rows, row, 2));
    PQclear(rows);
    return TXBOX_OK;
}

txbox_code txbox_streams_load(txbox_term *term, txbox_sender *sender, txbox_error *err)
{
    PGresult *rows;
    txbox_trip_begin(term->db);
    txbox_db_queue(term->db, "SELECT txbox.fence($1, $2)", term->route_id, term->token);
    txbox_db_queue(term->db, sql_load_streams, term->route_id, sender->broker.addresses,
                   term->settings->cloudevents_source);
    txbox_trip_send(term->db);
    if (txbox_trip_finish(term->db, &rows, err) != TXBOX_OK)
        return err->code;

    term->numbering = txbox_numbering_new(txbox_row_int(rows, 0, ORIGIN));
    term->clock_offset_us = txbox_row_time_us(rows, 0, NOW) - txbox_now_us();
    for (int row = 0; row < PQntuples(rows) && !PQgetisnull(rows, row, TOPIC); row++)
        txbox_numbering_resume(term->numbering, txbox_row_bytes(rows, row, TOPIC),
                               (int32_t)txbox_row_int(rows, row, STREAM),
                               txbox_row_int(rows, row, CONFIRMED), txbox_row_int(rows, row, RUN));
    PQclear(rows);
    txbox_sink_number(sender->sink, term->numbering);
    return load_partition_counts(term, err);
}

static void queue_partition_counts(txbox_term *term)
{
    txbox_array topics = {0}, counts = {0};
    for (txbox_partition_count taken; txbox_numbering_take_partitions(term->numbering, &taken);) {
        txbox_array_add_text(&topics, taken.topic);
        txbox_array_add_bigint(&counts, taken.count);
    }
    if (topics.count > 0)
        txbox_db_queue(term->db, sql_save_partition_counts, term->route_id,
                       txbox_array_value(&topics), txbox_array_value(&counts));
    txbox_array_free(&topics);
    txbox_array_free(&counts);
}

void txbox_streams_queue_save(txbox_term *term)
{
    queue_partition_counts(term);
    txbox_array topics = {0}, streams = {0}, numbers = {0}, runs = {0}, least_seqs = {0};
    for (txbox_stream_progress moved; txbox_numbering_take_progress(term->numbering, &moved);) {
        txbox_array_add_text(&topics, moved.topic);
        txbox_array_add_bigint(&streams, moved.stream);
        txbox_array_add_bigint(&numbers, moved.confirmed);
        txbox_array_add_bigint(&runs, moved.run);
        txbox_array_add_bigint(&least_seqs, moved.least_seq);
    }
    if (topics.count > 0)
        txbox_db_queue(term->db, sql_save_streams, term->route_id, txbox_array_value(&topics),
                       txbox_array_value(&streams), txbox_array_value(&numbers),
                       txbox_array_value(&runs), txbox_array_value(&least_seqs));
    txbox_array_free(&topics);
    txbox_array_free(&streams);
    txbox_array_free(&numbers);
    txbox_array_free(&runs);
    txbox_array_free(&least_seqs);
}
