-- Claims: the ids that each consumer has applied or parked, topic by topic.
--
-- A claim also keeps two owners of a key in order. An owner applies a message only after it has
-- claimed, or seen the claim of, every earlier one of that key; and it looks for held keys after it
-- has looked for claims. So whatever a rival did with an earlier message, it either sees that, or
-- its own claim fails and it looks again.
--
-- `purged` is false instead of NULL if `claimed_at` is when the message was parked, not applied. The
-- two facts share a column because a ninth would add 8 bytes to every row's header.

-- Turns a short id into the form that a scope stores, or back. 0.1 stored UUIDs as text.
CREATE OR REPLACE FUNCTION txbox.swap_scope_form(scope_topic bytea, id bytea) RETURNS bytea
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN scope_topic IS NULL THEN id ELSE txbox.swap_uuid_form(id) END;

-- What a second payload of one id is claimed under, so that it becomes only one dead letter.
CREATE OR REPLACE FUNCTION txbox.conflict_id(id bytea, digest bigint) RETURNS bytea
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN E'\\x00'::bytea || sha256(id) || int8send(digest);

-- The scope of a consumer's claims on a topic. Others wait for the transaction that makes one, so
-- a consumer makes those of its topics as it starts.
CREATE OR REPLACE FUNCTION txbox.topic_scope(owner_id int, message_topic bytea) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    known int;
BEGIN
    LOOP
        SELECT id INTO known FROM txbox.claim_scope
        WHERE owner = owner_id AND topic = txbox.short_id(message_topic);
        IF FOUND THEN
            RETURN known;
        END IF;
        INSERT INTO txbox.claim_scope (owner, topic) VALUES (owner_id, txbox.short_id(message_topic))
        ON CONFLICT (owner, topic) DO NOTHING;
    END LOOP;
END $$;

-- The claim that stands for a message, if there is one: its topic's, or else one that 0.1 stored.
CREATE OR REPLACE FUNCTION txbox.claim_of(owner_id int, message_topic bytea, message_id bytea)
RETURNS SETOF txbox.claim
LANGUAGE sql STABLE AS $$
    SELECT found.*
    FROM (SELECT id, txbox.claim_id(message_id) AS stored FROM txbox.claim_scope
          WHERE owner = owner_id AND topic = txbox.short_id(message_topic)
          UNION ALL
          SELECT id, txbox.short_id(message_id) FROM txbox.claim_scope
          WHERE owner = owner_id AND topic IS NULL) candidate,
    LATERAL (SELECT * FROM txbox.claim WHERE scope = candidate.id AND claim.id = stored LIMIT 1) found
    LIMIT 1
$$;

-- The positions (from 1) of the messages of one topic that are claimed already. One conflicts if its
-- payload is another, and has no dead letter yet. A digest of 0 is none.
CREATE OR REPLACE FUNCTION txbox.find_claims(owner_id int, its_topic bytea, ids bytea[], digests bigint[])
RETURNS TABLE (n bigint, is_conflict boolean)
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    its_scope int := (SELECT id FROM txbox.claim_scope
                      WHERE owner = owner_id AND topic = txbox.short_id(its_topic));
    legacy_scope int := (SELECT id FROM txbox.claim_scope WHERE owner = owner_id AND topic IS NULL);
BEGIN
    RETURN QUERY
    SELECT nth, CASE WHEN nullif(given.digest, 0) <> stored.digest
                     THEN NOT EXISTS (SELECT FROM txbox.claim_of(owner_id, its_topic,
                                                                 txbox.conflict_id(given.id, given.digest)))
                     ELSE false END
    FROM unnest(ids, digests) WITH ORDINALITY given (id, digest, nth),
    LATERAL ((SELECT digest FROM txbox.claim WHERE scope = its_scope AND claim.id = txbox.claim_id(given.id))
             UNION ALL
             (SELECT digest FROM txbox.claim
              WHERE legacy_scope IS NOT NULL AND scope = legacy_scope AND claim.id = txbox.short_id(given.id))
             LIMIT 1) stored;
    -- A duplicate is acked, so its earlier claim must be safely on disk first.
    IF FOUND THEN
        PERFORM txbox.flush_commits();
    END IF;
END $$;

-- Fails if any is claimed already. Sorting keeps two owners from a deadlock.
CREATE OR REPLACE FUNCTION txbox.claim_all(scopes bigint[], ids bytea[], digests bigint[], conflicts bigint[],
                                           is_parking boolean)
RETURNS void LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    INSERT INTO txbox.claim (scope, id, digest, purged)
    SELECT scope, CASE WHEN conflict = 0 THEN txbox.claim_id(id) ELSE txbox.conflict_id(id, digest) END,
           CASE WHEN conflict = 0 THEN nullif(digest, 0) END, CASE WHEN is_parking THEN false END
    FROM unnest(scopes, ids, digests, conflicts) message (scope, id, digest, conflict) ORDER BY 1, 2;
END $$;

-- Claims one message, and says what it is: 'new', 'duplicate' or 'conflict'.
CREATE OR REPLACE FUNCTION txbox.claim_one(owner_id int, its_topic bytea, message_id bytea, its_digest bigint)
RETURNS text LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    its_scope int := txbox.topic_scope(owner_id, its_topic);
    stored txbox.claim;
BEGIN
    LOOP
        SELECT * INTO stored FROM txbox.claim_of(owner_id, its_topic, message_id);
        EXIT WHEN FOUND;
        INSERT INTO txbox.claim (scope, id, digest)
        VALUES (its_scope, txbox.claim_id(message_id), nullif(its_digest, 0)) ON CONFLICT DO NOTHING;
        IF FOUND THEN
            RETURN 'new';
        END IF;
    END LOOP;
    INSERT INTO txbox.claim (scope, id)
    SELECT its_scope, conflict FROM txbox.conflict_id(message_id, its_digest) conflict
    WHERE nullif(its_digest, 0) <> stored.digest
      AND NOT EXISTS (SELECT FROM txbox.claim_of(owner_id, its_topic, conflict))
    ON CONFLICT DO NOTHING;
    RETURN CASE WHEN FOUND THEN 'conflict' ELSE 'duplicate' END;
END $$;

CREATE OR REPLACE FUNCTION txbox.mark_degraded(owner_id int, message_topic bytea, message_id bytea)
RETURNS void LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    UPDATE txbox.claim SET degraded = true
    WHERE (scope, id) = (SELECT scope, id FROM txbox.claim_of(owner_id, message_topic, message_id));
END $$;

-- Gives a replayed message the id that it lacked, or drops it if that id has been applied.
CREATE OR REPLACE FUNCTION txbox.name_parked(
    owner_id int, parked_number bigint, new_id bytea, digest bigint)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    verdict text;
    its_topic bytea;
BEGIN
    PERFORM txbox.lock_lines(owner_id, ARRAY[parked_number]);
    SELECT topic INTO its_topic FROM txbox.parked
    WHERE number = parked_number AND reason = 'no_id' AND state IN ('retrying', 'waiting')
    FOR UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    verdict := txbox.claim_one(owner_id, its_topic, new_id, digest);
    IF verdict = 'duplicate' THEN
        PERFORM txbox.unpark(owner_id, ARRAY[parked_number]);
    ELSE
        UPDATE txbox.parked SET id = new_id, reason = nullif(verdict, 'new')
        WHERE number = parked_number;
    END IF;
END $$;

-- The topics, as scopes have them, on which a consumer has parked a message with this short id.
CREATE OR REPLACE FUNCTION txbox.parked_topics(owner_id int, claimed_id bytea) RETURNS SETOF bytea
LANGUAGE sql STABLE AS $$
    SELECT txbox.short_id(topic)
    FROM (SELECT owner, topic FROM txbox.parked WHERE id = claimed_id
          UNION ALL
          SELECT owner, topic FROM txbox.parked
          WHERE length(claimed_id) >= 256 AND length(id) >= 256 AND txbox.claim_id(id) = claimed_id  -- parked_by_long_id
          OFFSET 0) namesake
    WHERE owner = owner_id
$$;

-- How long claims are kept for a consumer that is behind, or may be.
CREATE OR REPLACE FUNCTION txbox.keep_claims_until(retention interval) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN now() + interval '3 s' + least(retention, interval '5 min');

-- Deletes the expired claims in the next few blocks of the table, which needs no second index.
-- Returns how many; 0 also when it is not yet time, or another instance is at it.
CREATE OR REPLACE FUNCTION txbox.sweep_claims(owner_id int) RETURNS bigint
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    blocks CONSTANT int := 64;
    sweep txbox.consumer;
    expired tid[];
    deleted bigint;
    newest timestamptz;
    is_round_over boolean;
BEGIN
    SELECT * INTO sweep FROM txbox.consumer
    WHERE owner = owner_id AND greatest(sweep_at, behind_until) <= now() FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN 0;
    END IF;

    -- A fill skips messages that are older than an expired claim. So after a restore or a start,
    -- the consumer gets time to find its gaps, and keeps its claims until those are closed.
    IF sweep.incarnation <> txbox.incarnation() OR EXISTS (
        SELECT FROM txbox.stream_position WHERE owner = owner_id AND gap_found_at IS NOT NULL) THEN
        UPDATE txbox.consumer
        SET incarnation = txbox.incarnation(),
            behind_until = txbox.keep_claims_until(claim_retention)
        WHERE owner = owner_id;
        RETURN 0;
    END IF;

    -- OFFSET keeps the planner from reading all of the owner's claims through the index.
    SELECT array_agg(old.ctid) INTO expired
    FROM (SELECT ctid, * FROM txbox.claim
          WHERE ctid >= format('(%s,0)', sweep.sweep_block)::tid
            AND ctid < format('(%s,0)', sweep.sweep_block + blocks)::tid OFFSET 0) old
    JOIN txbox.claim_scope its ON its.id = old.scope
    WHERE owner = owner_id AND claimed_at < now() - sweep.claim_retention
      AND NOT EXISTS (SELECT FROM txbox.parked_topics(owner_id, txbox.swap_scope_form(its.topic, old.id)) kept
                      WHERE kept = its.topic OR its.topic IS NULL OFFSET 0);

    -- These calls belong to dead letters that were purged. A record that several topics share for
    -- one id stays while any of those messages is parked.
    WITH stored AS (
        DELETE FROM txbox.claim WHERE ctid = ANY (expired) RETURNING scope, id, claimed_at
    ), gone AS (
        SELECT its.topic, txbox.swap_scope_form(its.topic, stored.id) AS id, claimed_at
        FROM stored JOIN txbox.claim_scope its ON its.id = stored.scope
    ), calls AS (
        DELETE FROM txbox.call USING gone
        WHERE call.owner = owner_id AND call.id = gone.id
          AND coalesce(txbox.short_id(call.topic) = gone.topic,
                       NOT EXISTS (SELECT FROM txbox.parked_topics(owner_id, gone.id)))
          AND call.id = ANY (ARRAY(SELECT id FROM gone))
    ), keys AS (
        DELETE FROM txbox.legacy_key
        WHERE owner = owner_id AND id = ANY (ARRAY(SELECT id FROM gone))
          AND NOT EXISTS (SELECT FROM txbox.parked_topics(owner_id, legacy_key.id) OFFSET 0))
    SELECT count(*), max(claimed_at) INTO deleted, newest FROM gone;

    is_round_over := (sweep.sweep_block + blocks) * current_setting('block_size')::int
                     >= pg_relation_size('txbox.claim');
    -- Once 0.1's claims have all expired, no message is looked for among them.
    IF is_round_over THEN
        DELETE FROM txbox.claim_scope legacy
        WHERE owner = owner_id AND topic IS NULL
          AND (SELECT id FROM txbox.claim WHERE scope = legacy.id ORDER BY id LIMIT 1) IS NULL;
    END IF;

    UPDATE txbox.consumer
    SET sweep_at = now() + CASE WHEN deleted > 0 THEN interval '0' ELSE interval '0.9 s' END,
        -- With a little more, for a producer whose clock is ahead.
        expired_before = greatest(expired_before, newest + least(claim_retention / 1000, interval '1 min')),
        sweep_block = CASE WHEN is_round_over THEN 0 ELSE sweep_block + blocks END
    WHERE owner = owner_id;
    RETURN deleted;
END $$;
