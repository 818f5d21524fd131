-- name: load_streams
-- The origin and the time, with each of the route's streams or else once alone.
SELECT origin, clock_timestamp(), topic, stream, confirmed, run
FROM txbox.register_origin($1, string_to_array($2, E'\n'), $3) origin
LEFT JOIN txbox.stream ON route = $1;

-- name: save_streams
SELECT txbox.save_streams($1, $2::text[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[]);

-- name: load_partition_counts
-- Each topic's count, and the one before it or else 0.
SELECT topic, counts[cardinality(counts)], coalesce(counts[cardinality(counts) - 1], 0)
FROM txbox.partition_count WHERE route = $1;

-- name: save_partition_counts
INSERT INTO txbox.partition_count AS saved (route, topic, counts)
SELECT $1::int, topic, array_agg(count::int ORDER BY place)
FROM unnest($2::text[], $3::bigint[]) WITH ORDINALITY changed (topic, count, place)
GROUP BY topic
ON CONFLICT (route, topic) DO UPDATE SET counts = saved.counts || excluded.counts;
