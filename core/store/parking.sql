-- name: park
SELECT txbox.park($1, $2::bigint[], $3::bigint[], $4::bigint[], $5::text[], $6::bigint[],
                  $7::bigint[], $8::bigint[], $9::text[], $10::text[], $11::text[], $12::bigint[],
                  $13::bytea[], $14::bytea[], $15::bytea[], $16::bytea[], $17::bytea[],
                  $18::bytea[]);

-- name: take_parked
-- The columns are those that txbox_parking_read() expects.
SELECT number, attempts, (extract(epoch FROM clock_timestamp() - failing_since) * 1000)::bigint,
       reason, overridden, failed_at, place IS NOT NULL,
       topic, key, id, type, headers, payload, published_at
FROM txbox.take_parked($1, $2::bigint[], $3, $4);
