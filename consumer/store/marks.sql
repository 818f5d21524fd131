-- name: load_suspects
-- In order. The marks of running instances are among them, which does no harm. The last column is
-- how many processes have lately left the evidence against strong suspects.
WITH evidence AS (
    SELECT id_hash, process, marked_at,
           bool_or(is_trial OR cause IS NOT NULL) OVER suspect
               OR min(process) OVER suspect <> max(process) OVER suspect AS is_strong
    FROM txbox.mark, unnest(id_hashes) id_hash WHERE owner = $1
    WINDOW suspect AS (PARTITION BY id_hash))
SELECT id_hash, is_strong,
       (SELECT count(DISTINCT process) FROM evidence WHERE is_strong AND marked_at > now() - interval '5 min')
FROM evidence GROUP BY id_hash, is_strong ORDER BY id_hash;

-- name: forget_old_marks
DELETE FROM txbox.mark
WHERE (process, number) IN (SELECT process, number FROM txbox.mark
                            WHERE marked_at < now() - interval '7 days' FOR UPDATE SKIP LOCKED);

-- name: mark
INSERT INTO txbox.mark (process, number, owner, id_hashes) VALUES ($1, $2, $3, $4::bigint[]);

-- name: unmark
SELECT txbox.unmark($1, $2::bigint[]);

-- name: record_death
INSERT INTO txbox.mark (process, number, owner, cause, id_hashes)
VALUES ($1, $2, $3, $4, ARRAY[$5::bigint]);

-- name: try_suspect
SELECT is_guilty, known_cause FROM txbox.try_suspect($1, $2, $3, $4);
