-- Running a consumer's parked messages again.
--
-- No row is locked while a handler runs. A lease keeps other instances from the key's queue
-- meanwhile, and deleting the row is what lets only one of them commit. The queue advances as the
-- lease ends.

CREATE OR REPLACE FUNCTION txbox.line_of(number bigint, key_hash bigint, place bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN place IS NULL THEN -number ELSE key_hash END;

CREATE OR REPLACE FUNCTION txbox.is_live(lease txbox.retry_lease) RETURNS boolean
LANGUAGE sql STABLE
RETURN lease.expires_at > now()
       AND EXISTS (SELECT FROM txbox.instances WHERE id = lease.instance AND state NOT IN ('suspect', 'down'));

-- The rows that are due, or will be within `soon_ms`, after a given one, and that no other
-- instance is running. The wait of one that is overdue is negative.
CREATE OR REPLACE FUNCTION txbox.due_parked(
    owner_id int, instance_id uuid, after_due_at_us bigint, after_number bigint, soon_ms int, max_rows int)
RETURNS TABLE (number bigint, due_at timestamptz, wait_ms bigint, key_hash bigint, topic bytea,
               type bytea, reason text)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    taken bigint[] := ARRAY(SELECT line FROM txbox.retry_lease lease
                            WHERE owner = owner_id AND instance <> instance_id AND txbox.is_live(lease));
BEGIN
    RETURN QUERY
    SELECT p.number, p.due_at,
           ceil(extract(epoch FROM p.due_at - now()) * 1000)::bigint,
           p.key_hash, p.topic, substr(p.type, 1, 4096), p.reason
    FROM txbox.parked p
    WHERE p.owner = owner_id AND p.due_at <= now() + soon_ms * interval '1 ms'
      AND (p.due_at, p.number)
          > ('epoch'::timestamptz + after_due_at_us * interval '1 us', after_number)
      AND txbox.line_of(p.number, p.key_hash, p.place) <> ALL (taken)
    ORDER BY p.due_at, p.number LIMIT max_rows;
END $$;

-- The first row of each of these keys that is held.
CREATE OR REPLACE FUNCTION txbox.line_fronts(owner_id int, key_hashes bigint[]) RETURNS SETOF bigint
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT head.number FROM unnest(key_hashes) hash,
    LATERAL (SELECT front FROM txbox.held_key WHERE owner = owner_id AND key_hash = hash LIMIT 1) held,
    LATERAL (SELECT number FROM txbox.parked
             WHERE owner = owner_id AND key_hash = hash AND place >= held.front
             ORDER BY place LIMIT 1) head;
END $$;

-- Whether a row that was read earlier is still to be run, and has not failed again since.
CREATE OR REPLACE FUNCTION txbox.is_unchanged(state text, failed_at timestamptz, failed_at_us bigint)
RETURNS boolean LANGUAGE sql STABLE
RETURN state IN ('retrying', 'blocked', 'waiting')
       AND coalesce(failed_at, 'epoch') = 'epoch'::timestamptz + failed_at_us * interval '1 us';

-- Leases the keys' queues, and returns the positions (from 1) of the rows that are unchanged and
-- next to run: due at the front of their queue, or waiting right behind another of these rows.
CREATE OR REPLACE FUNCTION txbox.lease_parked(owner_id int, instance_id uuid, lease_ms bigint,
                                              lines bigint[], numbers bigint[], failed_ats_us bigint[])
RETURNS SETOF bigint
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    WITH leased AS (
        INSERT INTO txbox.retry_lease AS lease (owner, line, instance, expires_at)
        SELECT DISTINCT owner_id, wanted, instance_id, now() + lease_ms * interval '1 ms'
        FROM unnest(lines) wanted ORDER BY wanted
        ON CONFLICT (owner, line) DO UPDATE SET instance = instance_id, expires_at = excluded.expires_at
        WHERE CASE WHEN lease.instance = instance_id THEN true ELSE NOT txbox.is_live(lease) END
        RETURNING line)
    SELECT array_agg(line) INTO lines FROM leased;

    RETURN QUERY
    SELECT wanted.n
    FROM unnest(numbers, failed_ats_us) WITH ORDINALITY wanted (number, failed_at_us, n),
    LATERAL (SELECT number, key_hash, place, state, due_at, failed_at FROM txbox.parked
             WHERE number = wanted.number LIMIT 1) found
    LEFT JOIN LATERAL (
        SELECT number FROM txbox.parked
        WHERE owner = owner_id AND key_hash = found.key_hash AND place < found.place
          AND place >= (SELECT front FROM txbox.held_key
                        WHERE owner = owner_id AND key_hash = found.key_hash)
        ORDER BY place DESC LIMIT 1) ahead ON true
    WHERE txbox.line_of(found.number, found.key_hash, found.place) = ANY (lines)
      AND txbox.is_unchanged(found.state, found.failed_at, wanted.failed_at_us)
      AND CASE WHEN ahead.number IS NULL THEN found.due_at <= clock_timestamp()
               ELSE found.state = 'waiting' AND ahead.number = ANY (numbers) END;
END $$;

-- Deletes the rows that this transaction applies, or fails as a claim would. The claim of one that had
-- failed gets the time of applying. To do that for every follower would slow a long queue by a quarter.
CREATE OR REPLACE FUNCTION txbox.claim_parked(numbers bigint[], failed_ats_us bigint[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    gone record;
BEGIN
    FOR n IN 1..cardinality(numbers) LOOP
        DELETE FROM txbox.parked
        WHERE number = numbers[n] AND txbox.is_unchanged(state, failed_at, failed_ats_us[n])
        RETURNING owner, topic, id, history INTO gone;
        IF NOT FOUND THEN
            RAISE unique_violation USING MESSAGE = 'another process has already dealt with the message';
        END IF;
        -- A conflict's claim is another message's.
        CONTINUE WHEN gone.history IS NULL OR gone.history @> '[{"reason": "conflict"}]';
        UPDATE txbox.claim SET claimed_at = now(), purged = NULL
        WHERE (scope, id) = (SELECT scope, id FROM txbox.claim_of(gone.owner, gone.topic, gone.id));
    END LOOP;
END $$;

-- Locks a row that this transaction is about to park again, or fails likewise.
CREATE OR REPLACE FUNCTION txbox.require_due(parked_number bigint, failed_at_us bigint) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    PERFORM FROM txbox.parked
    WHERE number = parked_number AND txbox.is_unchanged(state, failed_at, failed_at_us)
      AND coalesce(due_at <= clock_timestamp(), false) FOR UPDATE;
    IF NOT FOUND THEN
        RAISE unique_violation USING MESSAGE = 'another process has already dealt with the message';
    END IF;
END $$;

-- Advances the queues, and ends the instance's leases on all but those that it `keeps`.
CREATE OR REPLACE FUNCTION txbox.end_leases(owner_id int, instance_id uuid, lines bigint[], keeps bigint[])
RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    PERFORM txbox.advance_lines(owner_id, ARRAY(SELECT txbox.lock_keys(owner_id, lines)));
    DELETE FROM txbox.retry_lease WHERE ctid = ANY (ARRAY(
        SELECT lease.ctid
        FROM (SELECT * FROM unnest(lines) EXCEPT SELECT * FROM unnest(keeps) ORDER BY 1) ending (line),
        LATERAL (SELECT ctid FROM txbox.retry_lease
                 WHERE owner = owner_id AND line = ending.line AND instance = instance_id FOR UPDATE) lease));
END $$;

-- An instance that died may have applied the front of a queue, and not made the next row due.
CREATE OR REPLACE FUNCTION txbox.end_lapsed_leases(owner_id int) RETURNS void
LANGUAGE plpgsql SET jit = off AS $$
BEGIN
    PERFORM txbox.end_leases(owner_id, instance, array_agg(line), '{}')
    FROM txbox.retry_lease lease WHERE owner = owner_id AND NOT txbox.is_live(lease) GROUP BY instance;
END $$;

-- Revives dead letters that turn out to have been the first failures of a handler's outage. A dead
-- letter stays if later messages of its key have run, or if an operator has dealt with it.
CREATE OR REPLACE FUNCTION txbox.revive(owner_id int, topics bytea[], ids bytea[], new_reason text)
RETURNS void LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    numbers bigint[] := ARRAY(
        SELECT number FROM unnest(topics, ids) wanted (its_topic, its_id),
        LATERAL (SELECT * FROM txbox.parked WHERE id = its_id OFFSET 0) letter
        WHERE (owner, topic) = (owner_id, its_topic) AND reason <> 'conflict');
BEGIN
    PERFORM txbox.lock_lines(owner_id, numbers);
    UPDATE txbox.parked
    SET state = 'blocked', due_at = clock_timestamp(), attempts = greatest(attempts - 1, 0),
        reason = new_reason, history = txbox.with_setback(history, NULL, new_reason, sqlstate, error)
    WHERE number = ANY (numbers) AND state = 'dead' AND replay IS NULL
      AND (place IS NOT NULL OR key_hash IS NULL);
END $$;
