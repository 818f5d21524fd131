-- name: plan
SELECT json_build_object(
    'selected', count(*) FILTER (WHERE NOT is_queued AND NOT is_barred),
    'needs_override', count(*) FILTER (WHERE NOT is_queued AND is_barred),
    'already_queued', count(*) FILTER (WHERE is_queued),
    'as_of', pg_current_snapshot())
FROM (SELECT queued.number IS NOT NULL AS is_queued, needs_override AND NOT $2 AS is_barred
      FROM txbox.dead_letters($1) LEFT JOIN txbox.queued_letter queued USING (number)) letter;

-- name: forget_halted
DELETE FROM txbox.replay_batch USING txbox.replay
WHERE replay.id = replay_batch.replay AND halted IS NOT NULL;

-- name: freeze
-- Gives the new replay, or no row if nothing is selected. The trial takes from each cause in turn,
-- and no letter that would overtake another of its key.
WITH chosen AS MATERIALIZED (
    SELECT number, owner, cause, coalesce(key_hash, -number) AS line
    FROM txbox.dead_letters($1) letter
    WHERE (NOT needs_override OR $2)
      AND NOT EXISTS (SELECT FROM txbox.queued_letter WHERE number = letter.number)
), trial AS MATERIALIZED (
    SELECT number
    FROM (SELECT DISTINCT ON (owner, line) * FROM chosen ORDER BY owner, line, number) first
    ORDER BY row_number() OVER (PARTITION BY owner, cause ORDER BY number), number
    LIMIT $3
), batched AS (
    SELECT number, 0 AS batch FROM trial
    UNION ALL
    SELECT number, 1 + (row_number() OVER (PARTITION BY owner ORDER BY number) - 1) / $4
    FROM chosen WHERE NOT EXISTS (SELECT FROM trial WHERE number = chosen.number)
), made AS (
    INSERT INTO txbox.replay (author, why, selection, rate, override, trial, selected)
    SELECT $6::text, $7::text, $8::text, nullif($5::float8, 0), $2, (SELECT count(*) FROM trial),
           count(*)
    FROM chosen HAVING count(*) > 0
    RETURNING id, selected
), frozen AS (
    INSERT INTO txbox.replay_batch
    SELECT (SELECT id FROM made), batch, array_agg(number) FROM batched GROUP BY batch)
SELECT id, selected FROM made;

-- name: halt
-- Gives the letters that will now not get their turn.
UPDATE txbox.replay SET halted = 'cancelled' WHERE id = $1 AND halted IS NULL
RETURNING selected - released - skipped;

-- name: withdraw
-- A locked letter is being handled, and is left to finish.
WITH withdrawn AS (
    UPDATE txbox.parked
    SET state = 'dead', due_at = NULL, overridden = false, replay = NULL, replay_cue = NULL,
        attempts = coalesce(jsonb_path_query_array(history, '$[*].attempt')->>-1, '0')::int,
        history = txbox.with_note(history, 'replay cancelled', $2, $3)
    WHERE number = ANY (ARRAY(
        SELECT number FROM txbox.parked
        WHERE replay = $1::bigint AND state NOT IN ('dead', 'discarded') FOR UPDATE SKIP LOCKED))
    RETURNING 1)
SELECT count(*) FROM withdrawn;

-- name: replays
SELECT coalesce(json_agg(txbox.describe_replay(id) ORDER BY id DESC), '[]')
FROM (SELECT id FROM txbox.replay ORDER BY id DESC LIMIT $1) latest;
