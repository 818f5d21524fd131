-- name: take_due
-- At most $2 due rows and followers of the route $1, of about $3 bytes.
SELECT number, outbox_seq, attempts, state = 'scheduled', published_at,
       topic, key, id, type, headers, payload
FROM txbox.take_parked($1, txbox.due_numbers($1, $2), $2, $3);
