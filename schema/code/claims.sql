-- Claims: the ids that each consumer has applied or parked.
--
-- A claim is also the lock of a key that is not held. An owner reaches a message only after it has
-- claimed, or seen the committed claim of, every earlier one of that key; and it looks for held keys
-- in a later statement. So a rival that is still applying or parking an earlier message makes it
-- wait, and it then sees what the rival did.

-- What a second payload of one id is claimed under, so that it becomes only one dead letter.
CREATE OR REPLACE FUNCTION txbox.conflict_id(id bytea, digest bigint) RETURNS bytea
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '\x00'::bytea || sha256(id) || int8send(digest);

-- Claims ids, and returns the positions (from 1) of those that were already claimed. A digest of 0
-- is none. Sorting keeps two owners from a deadlock.
CREATE OR REPLACE FUNCTION txbox.claim_ids(
    owner_id int, ids bytea[], digests bigint[], expect_repeats boolean)
RETURNS TABLE (n bigint, is_conflict boolean)
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    losers bigint[];
    loser record;
BEGIN
    -- A plain INSERT costs about half of what ON CONFLICT does.
    IF NOT expect_repeats THEN
        BEGIN
            INSERT INTO txbox.claim (owner, id, digest)
            SELECT owner_id, txbox.claim_id(id), nullif(digest, 0)
            FROM unnest(ids, digests) message (id, digest) ORDER BY 2;
            RETURN;
        EXCEPTION WHEN unique_violation THEN
            NULL;
        END;
    END IF;

    WITH message AS (
        SELECT txbox.claim_id(id) AS id, digest, nth,
               nth = min(nth) OVER (PARTITION BY id) AS is_first
        FROM unnest(ids, digests) WITH ORDINALITY given (id, digest, nth)
    ), won AS (
        INSERT INTO txbox.claim (owner, id, digest)
        SELECT owner_id, id, nullif(digest, 0) FROM message WHERE is_first ORDER BY id
        ON CONFLICT DO NOTHING RETURNING id)
    SELECT array_agg(nth ORDER BY nth) INTO losers
    FROM message WHERE id NOT IN (SELECT id FROM won) OR NOT is_first;

    FOR loser IN
        SELECT nth, nullif(digests[nth], 0) <> (
                   SELECT digest FROM txbox.claim
                   WHERE owner = owner_id AND id = txbox.claim_id(ids[nth])) AS differs
        FROM unnest(losers) nth
    LOOP
        n := loser.nth;
        is_conflict := false;
        IF loser.differs THEN
            INSERT INTO txbox.claim (owner, id)
            VALUES (owner_id, txbox.conflict_id(ids[n], digests[n])) ON CONFLICT DO NOTHING;
            is_conflict := FOUND;
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;

-- Gives back claims that this transaction took. A conflict's digest is given, and otherwise 0.
CREATE OR REPLACE FUNCTION txbox.unclaim_ids(
    owner_id int, ids bytea[], conflicts bigint[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    DELETE FROM txbox.claim WHERE ctid = ANY (ARRAY(
        SELECT (SELECT ctid FROM txbox.claim
                WHERE owner = owner_id
                  AND id = CASE WHEN conflict = 0 THEN txbox.claim_id(given_id)
                                ELSE txbox.conflict_id(given_id, conflict) END)
        FROM unnest(ids, conflicts) given (given_id, conflict)));
END $$;

-- Gives a replayed message the id that it lacked, or drops it if that id has been applied.
CREATE OR REPLACE FUNCTION txbox.name_parked(
    owner_id int, parked_number bigint, new_id bytea, digest bigint)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    conflicts boolean;
BEGIN
    PERFORM txbox.lock_lines(owner_id, ARRAY[parked_number]);
    PERFORM FROM txbox.parked
    WHERE number = parked_number AND reason = 'no_id' AND state IN ('retrying', 'waiting')
    FOR UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    SELECT is_conflict INTO conflicts
    FROM txbox.claim_ids(owner_id, ARRAY[new_id], ARRAY[digest], true);
    IF conflicts IS FALSE THEN
        PERFORM txbox.unpark(owner_id, ARRAY[parked_number]);
    ELSE
        UPDATE txbox.parked SET id = new_id, reason = CASE WHEN conflicts THEN 'conflict' END
        WHERE number = parked_number;
    END IF;
END $$;

-- Deletes the expired claims in the next few blocks of the table, which needs no second index.
-- Returns how many; 0 also when it is not yet time, or another instance is at it.
CREATE OR REPLACE FUNCTION txbox.sweep_claims(owner_id int) RETURNS bigint
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    blocks CONSTANT int := 64;
    sweep txbox.consumer;
    expired tid[];
    deleted bigint;
    deleted_ids bytea[];
BEGIN
    SELECT * INTO sweep FROM txbox.consumer
    WHERE owner = owner_id AND greatest(sweep_at, behind_until) <= now() FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN 0;
    END IF;

    -- OFFSET keeps the planner from reading all of the owner's claims through the index.
    SELECT array_agg(ctid) INTO expired
    FROM (SELECT ctid, * FROM txbox.claim
          WHERE ctid >= format('(%s,0)', sweep.sweep_block)::tid
            AND ctid < format('(%s,0)', sweep.sweep_block + blocks)::tid OFFSET 0) old
    WHERE owner = owner_id AND claimed_at < now() - sweep.claim_retention
      AND NOT EXISTS (SELECT FROM (SELECT owner FROM txbox.parked WHERE id = old.id OFFSET 0) kept
                      WHERE owner = owner_id OFFSET 0)
      AND (length(id) < 256
           OR NOT EXISTS (SELECT FROM txbox.parked
                          WHERE length(id) >= 256 AND txbox.claim_id(id) = old.id
                            AND owner = owner_id OFFSET 0));
    WITH gone AS (DELETE FROM txbox.claim WHERE ctid = ANY (expired) RETURNING id)
    SELECT count(*), array_agg(id) INTO deleted, deleted_ids FROM gone;
    PERFORM txbox.forget_calls(owner_id, deleted_ids);  -- of dead letters that were purged

    UPDATE txbox.consumer
    SET sweep_at = now() + CASE WHEN deleted > 0 THEN interval '0' ELSE interval '0.9 s' END,
        sweep_block = CASE WHEN (sweep_block + blocks) * current_setting('block_size')::int
                                < pg_relation_size('txbox.claim')
                           THEN sweep_block + blocks ELSE 0 END
    WHERE owner = owner_id;
    RETURN deleted;
END $$;
