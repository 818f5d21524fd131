-- name: start_reading
SELECT txbox.start_reading($1, $2::text[], string_to_array($3, E'\n'), $4);

-- name: promise
SELECT txbox.promise($1, $2::text[], $3::bigint[], $4::bigint[], $5::bigint[], NULL);

-- name: save_positions
SELECT txbox.save_positions($1, $2::text[], $3::bigint[], $4::bigint[], $5::text[]);

-- name: report_notice
SELECT txbox.report_notice($1, $2, $3, $4, string_to_array($5, E'\n'));

-- name: look_for_gaps
SELECT txbox.look_for_gaps($1, $2, $3, $4, string_to_array($5, E'\n'));

-- name: is_repairer
-- Of the instances that read the broker, one keeps its topology whole.
SELECT min(instance) = $2 FROM txbox.reader WHERE owner = $1;

-- name: accept_gaps
SELECT txbox.accept_gaps($1, NULL, 'consumer ' || $2, 'gap.action is accept')
WHERE EXISTS (SELECT FROM txbox.stream_position WHERE owner = $1 AND gap_found_at IS NOT NULL);

-- name: load_positions
-- The positions that are asked for, and all that need an instance's attention.
SELECT topic, origin, stream, done::text, gap_found_at IS NOT NULL, is_new, promised, is_doubted,
       CASE WHEN withheld > 0 THEN last_withheld END, withheld_bytes
FROM txbox.stream_position
WHERE owner = $1
  AND (gap_found_at IS NOT NULL OR is_doubted OR withheld > 0
       OR (topic, origin, stream::bigint) IN (SELECT * FROM unnest($2::text[], $3::bigint[], $4::bigint[])));
