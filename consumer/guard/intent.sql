-- name: begin_call
SELECT verdict, stored_reply FROM txbox.begin_call($1, $2, $3, $4, $5, $6, $7);

-- name: end_call
SELECT txbox.end_call($1, $2, $3, $4, $5, $6);

-- name: find_doubt
SELECT dependency, name, key::text FROM txbox.call
WHERE owner = $1 AND id = txbox.claim_id($2) AND outcome IS NULL
  AND NOT txbox.call_is_overridden($1, $2, began_at)
LIMIT 1;
