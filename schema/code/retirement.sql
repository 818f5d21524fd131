-- Retiring a consumer. It loses its row in txbox.consumer, which its next start would make again.
-- Its claims stay unless they are forgotten on purpose, so a consumer that does come back still
-- applies nothing twice.

-- The id of a consumer that has no running instance and nothing parked.
CREATE OR REPLACE FUNCTION txbox.idle_consumer(consumer_name text) RETURNS int
LANGUAGE plpgsql STRICT AS $$
DECLARE
    owner_id int := txbox.known_owner('consumer', consumer_name);
    parked text := (SELECT string_agg(messages || ' ' || state, ', ' ORDER BY state)
                    FROM txbox.count_parked(ARRAY[owner_id]));
BEGIN
    PERFORM txbox.refuse_running(consumer_name);
    IF parked IS NOT NULL THEN
        PERFORM txbox.refuse(format(
            'consumer %s has parked messages (%s); run it until they are applied or dead, then '
            'replay, or discard and purge, with txbox dlq', consumer_name, parked));
    END IF;
    RETURN owner_id;
END $$;

-- Returns its entry in the audit trail.
CREATE OR REPLACE FUNCTION txbox.retire_consumer(
    consumer_name text, author text, why text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner_id int := txbox.idle_consumer(consumer_name);
    made bigint;
BEGIN
    PERFORM txbox.keep_expiry(owner_id);
    UPDATE txbox.owner SET last_started_at = '-infinity' WHERE id = owner_id;
    DELETE FROM txbox.consumer WHERE owner = owner_id;
    DELETE FROM txbox.instance
    WHERE id IN (SELECT id FROM txbox.instances WHERE consumer = consumer_name AND state = 'down');
    INSERT INTO txbox.audit (author, action, why, selection, letters)
    VALUES (author, 'retire', why, 'consumer=' || consumer_name, 0) RETURNING entry INTO made;
    RETURN made;
END $$;

-- Deletes a page of the messages that wait for a consumer, or else all that it knows of its topics.
-- True once nothing is left.
CREATE OR REPLACE FUNCTION txbox.forget_positions(owner_id int) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM txbox.lock_positions(owner_id);
    DELETE FROM txbox.withheld
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM txbox.withheld WHERE owner = owner_id LIMIT 10000));
    IF NOT FOUND THEN
        DELETE FROM txbox.fill_copy WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM txbox.fill_copy
            WHERE fill = ANY (ARRAY(SELECT id FROM txbox.fill WHERE owner = owner_id)) LIMIT 10000));
    END IF;
    IF FOUND THEN
        -- If it stops here and the consumer comes back, what is gone must show as missing.
        UPDATE txbox.stream_position SET withheld = 0, withheld_bytes = 0 WHERE owner = owner_id;
        UPDATE txbox.fill SET is_ready = false, incarnation = 0 WHERE owner = owner_id;
        RETURN false;
    END IF;
    DELETE FROM txbox.fill WHERE owner = owner_id;
    DELETE FROM txbox.stream_position WHERE owner = owner_id;
    DELETE FROM txbox.reader WHERE owner = owner_id;
    DELETE FROM txbox.subscription WHERE owner = owner_id;
    UPDATE txbox.owner SET last_topics = NULL, resets = resets + 1 WHERE id = owner_id;
    RETURN true;
END $$;

-- Deletes a retired consumer's next page of claims, from the id `first_id` on in its first scope,
-- and counts them in its audit entry. `last_id` is where to go on, or NULL once nothing is left.
CREATE OR REPLACE FUNCTION txbox.forget_consumer(
    consumer_name text, audit_entry bigint, first_id bytea, OUT claims bigint, OUT last_id bytea)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    owner_id int := txbox.idle_consumer(consumer_name);
    scope_id int := (SELECT min(id) FROM txbox.claim_scope WHERE owner = owner_id);
    ids bytea[] := ARRAY(SELECT id FROM txbox.claim WHERE scope = scope_id AND id >= first_id
                         ORDER BY id LIMIT 10000);
BEGIN
    IF EXISTS (SELECT FROM txbox.consumer WHERE owner = owner_id) THEN
        PERFORM txbox.refuse(format('consumer %s has started again', consumer_name));
    END IF;
    claims := cardinality(ids);
    last_id := ids[claims];
    DELETE FROM txbox.claim WHERE scope = scope_id AND id BETWEEN first_id AND last_id;
    DELETE FROM txbox.call
    WHERE owner = owner_id AND id = ANY (ARRAY(
        SELECT txbox.swap_scope_form(topic, stored) FROM txbox.claim_scope its, unnest(ids) stored
        WHERE its.id = scope_id));
    IF last_id IS NULL AND scope_id IS NOT NULL THEN
        DELETE FROM txbox.claim_scope WHERE id = scope_id;
        last_id := '';
    ELSIF last_id IS NULL THEN
        last_id := CASE WHEN NOT txbox.forget_positions(owner_id) THEN ''::bytea END;
        DELETE FROM txbox.call WHERE owner = owner_id;
        DELETE FROM txbox.legacy_key WHERE owner = owner_id;
        DELETE FROM txbox.mark WHERE owner = owner_id;
        DELETE FROM txbox.bucket WHERE owner = owner_id;
    END IF;
    UPDATE txbox.audit SET action = 'retire and forget', letters = letters + claims
    WHERE entry = audit_entry;
END $$;

REVOKE ALL ON FUNCTION txbox.retire_consumer, txbox.forget_consumer FROM PUBLIC;
