-- Discarding, restoring and purging dead letters. Each function takes a page of numbers, passes
-- over the letters that have changed meanwhile, and returns how many it changed.

-- Every caller locks rows in this order.
CREATE OR REPLACE FUNCTION txbox.lock_letters(numbers bigint[], wanted_state text) RETURNS bigint[]
LANGUAGE sql AS $$
    SELECT ARRAY(
        SELECT letter.number FROM (SELECT n FROM unnest(numbers) n ORDER BY n) wanted,
        LATERAL (SELECT number, state FROM txbox.parked WHERE number = wanted.n FOR UPDATE) letter
        WHERE letter.state = wanted_state)
$$;

CREATE OR REPLACE FUNCTION txbox.discard_letters(
    numbers bigint[], author text, why text) RETURNS int
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    owners int[];
    keys bigint[];
BEGIN
    SELECT array_agg(owner), array_agg(key_hash) INTO owners, keys
    FROM txbox.dead_letter WHERE number = ANY (numbers) AND holds_key;
    PERFORM txbox.lock_keys(owner, array_agg(key_hash))
    FROM unnest(owners, keys) line (owner, key_hash) GROUP BY owner ORDER BY owner;

    -- A letter that was alive a moment ago may have died since, with its key not locked above.
    numbers := txbox.lock_letters(numbers, 'dead');
    numbers := ARRAY(
        SELECT number FROM txbox.parked WHERE number = ANY (numbers)
           AND (place IS NULL OR (owner, key_hash) IN (SELECT * FROM unnest(owners, keys))));
    UPDATE txbox.parked
    SET state = 'discarded', place = NULL,
        history = txbox.with_note(history, 'discarded', author, why)
    WHERE number = ANY (numbers);

    PERFORM txbox.advance_lines(owner, array_agg(key_hash))
    FROM unnest(owners, keys) line (owner, key_hash) GROUP BY owner;
    RETURN cardinality(numbers);
END $$;

-- A restored letter stands in no line, because its key has moved on.
CREATE OR REPLACE FUNCTION txbox.restore_letters(
    numbers bigint[], author text, why text) RETURNS int
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    numbers := txbox.lock_letters(numbers, 'discarded');
    UPDATE txbox.parked
    SET state = 'dead', history = txbox.with_note(history, 'restored', author, why)
    WHERE number = ANY (numbers);
    RETURN cardinality(numbers);
END $$;

CREATE OR REPLACE FUNCTION txbox.purge_letters(numbers bigint[]) RETURNS int
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    letter record;
BEGIN
    numbers := txbox.lock_letters(numbers, 'discarded');
    UPDATE txbox.audit SET edited_letter = NULL, old_payload = NULL
    WHERE edited_letter = ANY (numbers);
    FOR letter IN DELETE FROM txbox.parked WHERE number = ANY (numbers)
                  RETURNING owner, topic, id, history LOOP
        -- A conflict's claim is another message's.
        CONTINUE WHEN letter.history @> '[{"reason": "conflict"}]';
        UPDATE txbox.claim SET purged = true
        WHERE (scope, id) = (SELECT scope, id FROM txbox.claim_of(letter.owner, letter.topic, letter.id));
    END LOOP;
    RETURN cardinality(numbers);
END $$;
