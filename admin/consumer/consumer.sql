-- name: add_consumer
SELECT txbox.add_consumer($1, $2, $3::text[], $4::bigint * interval '1 ms', $5, $6);
