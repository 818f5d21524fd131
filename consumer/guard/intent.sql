-- name: begin_call
SELECT verdict, stored_reply FROM txbox.begin_call($1, $2, $3, $4, $5, $6, $7);

-- name: end_call
SELECT txbox.end_call($1, $2, $3, $4, $5, $6);

-- name: find_doubt
SELECT dependency, name, key FROM txbox.call
WHERE owner = $1 AND id = txbox.claim_id($2) AND outcome IS NULL
  AND xact <> pg_catalog.pg_current_xact_id() AND NOT txbox.call_is_overridden($1, $2, began_at)
LIMIT 1;

-- name: delete_calls
DELETE FROM txbox.call WHERE owner = $1 AND id = txbox.claim_id($2);

-- name: sweep_calls
-- Of messages that were purged, or applied by an attempt that made no call: claimed, not parked.
-- A call in doubt stays, as the only trace of it.
DELETE FROM txbox.call
WHERE (owner, id, key) IN (
    SELECT owner, id, key FROM txbox.call
    WHERE owner = $1 AND outcome IS NOT NULL AND length(id) < 256
      AND EXISTS (SELECT FROM txbox.claim WHERE owner = call.owner AND id = call.id OFFSET 0)
      AND NOT EXISTS (SELECT FROM txbox.parked WHERE owner = call.owner AND id = call.id OFFSET 0)
    LIMIT 10000 FOR UPDATE SKIP LOCKED);
