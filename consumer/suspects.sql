-- name: load_suspects
-- In order. The marks of running instances are among them, which does no harm.
SELECT id_hash, count(DISTINCT process) > 1 OR bool_or(is_trial OR cause IS NOT NULL)
FROM txbox.mark, unnest(id_hashes) id_hash
WHERE owner = $1
GROUP BY id_hash ORDER BY id_hash;

-- name: forget_old_marks
DELETE FROM txbox.mark
WHERE (process, number) IN (SELECT process, number FROM txbox.mark
                            WHERE marked_at < now() - interval '7 days' FOR UPDATE SKIP LOCKED);

-- name: mark
-- Replaces a worker's earlier marks, from number $2 on.
WITH earlier AS (DELETE FROM txbox.mark WHERE process = $1 AND number >= $2 AND number < $3)
INSERT INTO txbox.mark (process, number, owner, id_hashes) VALUES ($1, $3, $4, $5::bigint[]);

-- name: unmark
DELETE FROM txbox.mark WHERE process = $1 AND number >= $2 AND number < $3;

-- name: accuse
INSERT INTO txbox.mark (process, number, owner, cause, id_hashes)
VALUES ($1, $2, $3, $4, ARRAY[$5::bigint]);
