-- name: begin_command
-- The state comes back as its position in txbox_command_state, from 0.
SELECT pg_catalog.array_position('{new, done, in_progress, conflict}', state) - 1,
       token::text, attempt, retry_after_ms, status, response
FROM txbox.command_begin($1::text, $2::bytea, $3::text, $4::bigint * interval '1 ms',
                         $5::bigint * interval '1 ms');

-- name: finish_command
SELECT txbox.command_finish($1::uuid, $2::int, $3::bytea);

-- name: release_command
SELECT txbox.command_release($1::uuid);
