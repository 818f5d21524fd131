-- name: begin_call
SELECT verdict, stored_reply FROM txbox.begin_call($1, $2, $3, $4, $5, $6, $7, $8, $9, $10);

-- name: end_call
SELECT txbox.end_call($1, $2, $3, $4, $5, $6);

-- name: find_doubt
-- $4 says whether 0.1 may have run the message.
SELECT verdict, dependency, name, key::text
FROM txbox.calls_of($1, $2, $3) earlier, txbox.doubt_about(earlier, $2, $3) verdict
WHERE outcome IS NULL AND (topic IS NOT NULL OR $4) AND verdict IS NOT NULL
LIMIT 1;
