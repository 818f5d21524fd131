-- name: sync_offsets
-- One JSON object for each that is given.
SELECT stored::text FROM txbox.sync_offsets($1, $2::jsonb) stored;
