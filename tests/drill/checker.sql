-- Compares what the writers committed with what the handler applied. Of txbox it reads only the
-- list of dead letters, and when a gap opens.

-- Has a row while a fault is losing messages.
CREATE TABLE loss_expected ();
CREATE TABLE false_gap (stream int, number bigint);

CREATE FUNCTION note_gap() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO public.false_gap SELECT NEW.stream, NEW.promised
    WHERE NOT EXISTS (SELECT FROM public.loss_expected);
    RETURN NULL;
END $$;

CREATE TRIGGER note_gap AFTER UPDATE ON txbox.stream_position FOR EACH ROW
WHEN (OLD.gap_found_at IS NULL AND NEW.gap_found_at IS NOT NULL AND NOT NEW.is_new)
EXECUTE FUNCTION note_gap();

-- What the gateway has counted, since the drill began.
CREATE TABLE called (id text);

CREATE VIEW in_doubt AS
SELECT convert_from(id, 'UTF8') AS id, number FROM txbox.parked
WHERE state = 'dead' AND reason = 'in_doubt';

-- Only a drill with a gateway can have a call in doubt.
CREATE VIEW wrongly_dead AS
SELECT convert_from(id, 'UTF8') AS id FROM txbox.parked WHERE state = 'dead'
EXCEPT SELECT id FROM in_doubt
EXCEPT SELECT id FROM written WHERE type IN ('poison', 'fatal', 'oversized');

CREATE VIEW violation AS
WITH numbered AS (
    SELECT place, id, applied.key, attempt,
           coalesce(nullif(applied.number, 0), written.number, 0) AS number
    FROM applied LEFT JOIN written USING (id)
), tally AS (
    SELECT id, key, number, count(*) AS times, max(attempt) AS attempt FROM numbered GROUP BY 1, 2, 3
), compared AS (
    SELECT id, key, number,
           CASE WHEN times IS NULL THEN 'lost'
                -- Earlier audits have emptied the ledger up to `audited`.
                WHEN type IS NULL AND number > coalesce(audited, 0) THEN 'phantom'
                WHEN type IS NULL OR times > 1 THEN 'doubled'
                WHEN type IN ('ordinary', 'forwards', 'marker') AND attempt > 1 THEN 'charged' END AS kind
    FROM written FULL JOIN tally USING (id, key, number) LEFT JOIN counter USING (key)
), ordered AS (
    SELECT id, key, number, lag(number) OVER (PARTITION BY key ORDER BY place) AS before FROM numbered)
SELECT kind, id, key, number FROM compared WHERE kind IS NOT NULL
UNION ALL SELECT 'reordered', id, key, number FROM ordered WHERE number < before
UNION ALL SELECT 'wrongly dead', id, NULL, NULL FROM wrongly_dead
UNION ALL SELECT 'called twice', id, NULL, NULL FROM called GROUP BY id HAVING count(*) > 1
UNION ALL SELECT 'false gap', 'stream', stream, number FROM false_gap;

-- Counts the messages and violations since the last audit. A clean one starts the ledgers afresh,
-- so no writer may commit meanwhile.
CREATE FUNCTION audit() RETURNS jsonb
LANGUAGE plpgsql SET work_mem = '128MB' SET jit = off SET enable_nestloop = off
SET lock_timeout = '1min' AS $$
DECLARE
    messages bigint;
    counts jsonb;
    examples text;
BEGIN
    LOCK applied, marker;
    SELECT count(*) INTO messages FROM written;
    SELECT jsonb_object_agg(kind, count), string_agg(kind || ': ' || first, E'\n') INTO counts, examples
    FROM (SELECT kind, count(*),
                 array_to_string((array_agg(format('%s (key %s, number %s)', id, key, number)
                                            ORDER BY key, number))[:5], ', ') AS first
          FROM violation GROUP BY kind) kinds;
    IF counts IS NULL THEN
        TRUNCATE written, applied, marker;
        UPDATE counter SET audited = last;
    END IF;
    RETURN jsonb_build_object('messages', messages, 'counts', counts, 'examples', examples);
END $$;
