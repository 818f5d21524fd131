-- name: take_unforwarded
-- Leases dead letters for $3 ms, so that other instances leave them alone. At most 8 MiB and one.
WITH next AS (
    SELECT number, size FROM txbox.parked
    WHERE owner = $1 AND state = 'dead' AND forward_at <= now()
    ORDER BY forward_at LIMIT $2 FOR UPDATE SKIP LOCKED
), fitting AS (
    SELECT number FROM (SELECT *, sum(size) OVER (ORDER BY number) - size AS before FROM next) sums
    WHERE before < 8388608
), leased AS (
    UPDATE txbox.parked SET forward_at = now() + $3::bigint * interval '1 ms'
    WHERE number = ANY (ARRAY(SELECT number FROM fitting))
    RETURNING number, key, id, type, headers, payload, topic, reason, error, attempts::text)
SELECT number, key, id, type, headers, payload, topic, reason, error, attempts
FROM leased ORDER BY number;

-- name: end_lease
-- A delay of NULL means done. One that has died again meanwhile is left due.
UPDATE txbox.parked SET forward_at = now() + $2::bigint * interval '1 ms'
WHERE number = $1 AND forward_at > 'epoch';
