-- name: begin_call
SELECT verdict, stored_reply FROM txbox.begin_call($1, $2, $3, $4, $5, $6, $7);

-- name: end_call
SELECT txbox.end_call($1, $2, $3, $4, $5, $6);

-- name: delete_calls
DELETE FROM txbox.call WHERE owner = $1 AND id = txbox.claim_id($2);

-- name: sweep_calls
-- Of messages that were purged, or applied by an attempt that made no call: claimed, not parked.
DELETE FROM txbox.call
WHERE (owner, id, key) IN (
    SELECT owner, id, key FROM txbox.call
    WHERE owner = $1 AND length(id) < 256
      AND EXISTS (SELECT FROM txbox.claim WHERE owner = call.owner AND id = call.id OFFSET 0)
      AND NOT EXISTS (SELECT FROM txbox.parked WHERE owner = call.owner AND id = call.id OFFSET 0)
    LIMIT 10000 FOR UPDATE SKIP LOCKED);
