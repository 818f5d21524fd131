-- name: count_parked
-- For the consumer $1, or if that is NULL for every route: its rows in each state, and in all its
-- bytes and held keys.
WITH owners AS MATERIALIZED (
    SELECT *, (SELECT count(*) FROM txbox.held_key WHERE owner = owner.id) AS held_keys
    FROM txbox.owner
    WHERE CASE WHEN $1::text IS NULL THEN kind = 'route' ELSE kind = 'consumer' AND name = $1 END)
SELECT kind, name, states.state, coalesce(messages, 0),
       coalesce(sum(bytes) FILTER (WHERE states.state <> 'discarded') OVER (PARTITION BY id), 0)::bigint,
       held_keys
FROM owners
CROSS JOIN unnest('{scheduled,retrying,blocked,waiting,dead,discarded}'::text[]) states (state)
LEFT JOIN txbox.count_parked(ARRAY(SELECT id FROM owners)) parked_count
    ON (parked_count.owner, parked_count.state) = (id, states.state);
