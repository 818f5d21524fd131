-- name: begin_call
SELECT verdict, stored_reply FROM txbox.begin_call($1, $2, $3, $4, $5, $6, $7, $8);

-- name: end_call
SELECT txbox.end_call($1, $2, $3, $4, $5, $6);

-- name: find_doubt
-- $4 says whether 0.1 may have run the message.
SELECT dependency, name, key::text FROM txbox.calls_of($1, $2, $3)
WHERE outcome IS NULL AND (topic IS NOT NULL OR $4)
  AND NOT txbox.call_is_overridden($1, $2, $3, began_at)
LIMIT 1;
