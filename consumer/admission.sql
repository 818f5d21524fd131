-- name: admit_consumer
-- Each topic's start. No row means to ask again.
SELECT starts.*
FROM txbox.admit_consumer($1, $2::text[], $3::text[], $4::text[], $5, txbox.start_of($6),
                          $7::bigint * interval '1 ms') owner_id,
     txbox.starts_of(owner_id) starts;
