-- Dead letters with payloads of 750 bytes, from three causes, and a tenth as many followers. No
-- statistics and no vacuum: the tables are as a storm leaves them.
ALTER TABLE txbox.parked SET (autovacuum_enabled = off);
ALTER TABLE txbox.dead_letter SET (autovacuum_enabled = off);
ALTER TABLE txbox.held_key SET (autovacuum_enabled = off);

SELECT txbox.owner_id('consumer', 'billing') AS owner \gset

INSERT INTO txbox.parked (owner, key_hash, place, state, failed_at, attempts, reason, sqlstate,
                          error, history, size, topic, key, id, type, payload)
SELECT :owner, line, n, CASE WHEN n = line THEN 'dead' ELSE 'waiting' END, clock_timestamp(), 1,
       reason, sqlstate, error, txbox.with_setback(NULL, 1, reason, sqlstate, error), 820, 'orders',
       ('order-' || line)::bytea, gen_random_uuid()::text::bytea, 'order.placed',
       format('{"order":%s,"lines":"%s"}', n, repeat(md5(n::text), 23))::bytea
FROM generate_series(1, :letters + :letters / 10) n,
LATERAL (SELECT CASE WHEN n <= :letters THEN n ELSE 1 + n % (1 + :letters / 50) END AS line) key,
LATERAL (SELECT (ARRAY['rejected', 'bad_data', 'exhausted'])[1 + n % 3] AS reason,
                (ARRAY[NULL, '22P02', NULL])[1 + n % 3] AS sqlstate,
                format((ARRAY['order %s has no customer',
                              'invalid input syntax for type integer: "%s.50"',
                              'HTTP 503 from payments for order-%s'])[1 + n % 3], n) AS error) cause;

INSERT INTO txbox.held_key (owner, key_hash, front)
SELECT :owner, n, n FROM generate_series(1, :letters) n;
