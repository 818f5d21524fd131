-- name: take_tokens
SELECT txbox.take_tokens($1, $2, $3, $4, $5, $6, $7);

-- name: sweep_buckets
-- A bucket that has filled up is the same as none.
DELETE FROM txbox.bucket
WHERE (owner, name, tenant) IN (
    SELECT owner, name, tenant FROM txbox.bucket
    WHERE owner = $1 AND name = $2
      AND spent <= $3::float8 * extract(epoch FROM clock_timestamp() - at)
    LIMIT 50000 FOR UPDATE SKIP LOCKED);
