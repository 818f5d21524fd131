-- name: load_streams
-- The origin and the time, with each of the route's streams or else once alone.
SELECT origin, clock_timestamp(), topic, stream, confirmed
FROM txbox.register_origin($1, string_to_array($2, E'\n'), $3) origin
LEFT JOIN txbox.stream ON route = $1;

-- name: save_streams
SELECT txbox.save_streams($1, $2::text[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[]);
