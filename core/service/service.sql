-- name: heartbeat
-- Registers or refreshes an instance. Its row is the latest version of the live settings.
WITH beat AS (
    INSERT INTO txbox.instance (id, name, consumer, version, phase, trouble, heartbeat, metrics)
    VALUES ($1, $2, $3, $4, $5, $6, $7 * interval '1 ms', $8)
    ON CONFLICT (id) DO UPDATE
    SET phase = excluded.phase, trouble = excluded.trouble, metrics = excluded.metrics,
        seen_at = now(), previous_seen_at = instance.seen_at, previous_metrics = instance.metrics)
SELECT max(version) FROM txbox.settings_version;

-- name: forget_instances
-- Those that a new start of the same name replaces, and those long gone.
DELETE FROM txbox.instance
WHERE id IN (SELECT id FROM txbox.instances
             WHERE state = 'down'
               AND ((name = $1 AND consumer IS NOT DISTINCT FROM $2)
                    OR seen_at < now() - interval '1 hour'));

-- name: census
-- For the consumer $1, or if that is NULL for every route: its rows and bytes in each state.
SELECT owner.kind, owner.name, states.state, coalesce(parked.messages, 0),
       coalesce(sum(parked.bytes) FILTER (WHERE states.state <> 'discarded')
                    OVER (PARTITION BY owner.id), 0)::bigint,
       held.keys
FROM txbox.owner
CROSS JOIN LATERAL (SELECT count(*) AS keys FROM txbox.held_key WHERE owner = owner.id) held
CROSS JOIN unnest('{scheduled,retrying,blocked,waiting,dead,discarded}'::text[]) states (state)
LEFT JOIN (SELECT owner, state, count(*) AS messages, sum(size) AS bytes
           FROM txbox.parked GROUP BY owner, state) parked
    ON (parked.owner, parked.state) = (owner.id, states.state)
WHERE CASE WHEN $1::text IS NULL THEN kind = 'route' ELSE kind = 'consumer' AND name = $1 END;
