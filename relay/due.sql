-- name: take_due
-- At most $4 due rows of the route $1. With their followers, at most $2 rows of about $3 bytes.
SELECT number, outbox_seq, attempts, state = 'scheduled',
       topic, key, id, type, headers, payload, published_at
FROM txbox.take_parked($1, txbox.due_numbers($1, least($2::int, $4::int)), $2, $3);
