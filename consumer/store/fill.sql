-- name: lease_fill
-- The instance's fill, once for each of its streams.
SELECT id, topic, cloudevents_source, array_to_string(partition_counts, ' '), first_seq, through_seq,
       applied_seq, stream, greatest(made.owed_from, 'epoch'), origin
FROM txbox.lease_fill($1, $2, $3) fill, unnest(streams, fill.owed_from) made (stream, owed_from)
ORDER BY stream;

-- name: fill_page
SELECT seq, published_at, deliver_at, id, key, type, headers::text, payload
FROM txbox.fill_page($1, $2, $3);
