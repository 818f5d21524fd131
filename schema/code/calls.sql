-- Calls outside the database, and token buckets that instances share.

-- The calls on record for a message. A call that 0.1 recorded has no topic, so it may belong to
-- this message, and is included.
CREATE OR REPLACE FUNCTION txbox.calls_of(owner_id int, message_topic bytea, message_id bytea)
RETURNS SETOF txbox.call
LANGUAGE sql STABLE AS $$
    SELECT * FROM txbox.call
    WHERE owner = owner_id AND id = txbox.short_id(message_id) AND (topic = message_topic) IS NOT FALSE
$$;

-- The positions (from 1) of the messages that have a call on record, and whether one of those has
-- taken effect or may have.
CREATE OR REPLACE FUNCTION txbox.ids_with_calls(owner_id int, its_topic bytea, ids bytea[])
RETURNS TABLE (n bigint, has_effects boolean)
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT nth, any_effect FROM unnest(ids) WITH ORDINALITY message (id, nth),
    LATERAL (SELECT bool_or(outcome IS DISTINCT FROM 'refused') AS any_effect
             FROM txbox.calls_of(owner_id, its_topic, message.id)) found
    WHERE any_effect IS NOT NULL;
END $$;

-- Of a message that has been applied. A record with no topic may be another message's, and stays.
CREATE OR REPLACE FUNCTION txbox.forget_calls(owner_id int, message_topic bytea, message_id bytea)
RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    DELETE FROM txbox.call
    WHERE owner = owner_id AND id = txbox.short_id(message_id) AND topic = message_topic;
END $$;

-- An override covers only the call that was reported in doubt, not the new call that the override
-- allows.
CREATE OR REPLACE FUNCTION txbox.call_is_overridden(owner_id int, message_topic bytea, message_id bytea,
                                                    began_at timestamptz) RETURNS boolean
LANGUAGE sql SET enable_seqscan = off SET jit = off AS $$
    SELECT EXISTS (
        SELECT FROM txbox.parked, jsonb_array_elements(history) setback
        WHERE owner = owner_id AND topic = message_topic AND id = message_id AND overridden
          AND setback ->> 'reason' = 'in_doubt' AND (setback ->> 'at')::timestamptz > began_at)
$$;

-- What a call with no outcome is to another attempt: 'in_flight', 'in_doubt', or NULL if overridden.
CREATE OR REPLACE FUNCTION txbox.doubt_about(earlier txbox.call, message_topic bytea, message_id bytea)
RETURNS text LANGUAGE sql
RETURN CASE WHEN txbox.call_is_overridden(earlier.owner, message_topic, message_id, earlier.began_at) THEN NULL
            WHEN earlier.expires_at > clock_timestamp() THEN 'in_flight' ELSE 'in_doubt' END;

-- Messages share a few locks, so that a bulk change cannot fill PostgreSQL's lock table.
CREATE OR REPLACE FUNCTION txbox.call_lock(message_id bytea) RETURNS int
LANGUAGE sql IMMUTABLE
RETURN get_byte(sha256(message_id), 0) & 63;

-- Until this transaction ends, no call begins for these messages. One that has begun can be seen.
CREATE OR REPLACE FUNCTION txbox.hold_off_calls(ids bytea[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock('txbox.call'::regclass::int, lock)
    FROM (SELECT DISTINCT txbox.call_lock(id) AS lock FROM unnest(ids) id ORDER BY 1) wanted;
END $$;

-- Says what is known of a call: 'success' or 'refused' with the reply, 'in_flight', 'in_doubt', or
-- 'new'. With `allowed_ms`, a new one is recorded as about to be made within that time.
-- A message that was read from parking gives its number and its time of failing, and another 0.
CREATE OR REPLACE FUNCTION txbox.begin_call(
    owner_id int, message_topic bytea, message_id bytea, parked_number bigint, failed_at_us bigint,
    call_key uuid, dependency_name text, call_name text, attempt bigint, allowed_ms bigint,
    OUT verdict text, OUT stored_reply bytea)
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    claim bytea := txbox.short_id(message_id);
    earlier txbox.call;
BEGIN
    SELECT * INTO earlier FROM txbox.call
    WHERE owner = owner_id AND id = claim AND key = call_key FOR UPDATE;
    IF FOUND AND earlier.topic IS NULL THEN
        UPDATE txbox.call SET topic = message_topic
        WHERE owner = owner_id AND id = claim AND key = call_key;
    END IF;

    -- A refused call did nothing, so it can be made again, unless a later call depended on the
    -- refusal. A refusal that an operator recorded stands until an override.
    IF earlier.outcome = 'success'
       OR earlier.is_resolved AND NOT EXISTS (SELECT FROM txbox.parked WHERE number = parked_number AND overridden)
       OR earlier.outcome = 'refused' AND EXISTS (
        SELECT FROM txbox.calls_of(owner_id, message_topic, message_id)
        WHERE began_at > earlier.began_at AND outcome IS DISTINCT FROM 'refused')
    THEN
        verdict := earlier.outcome;
        stored_reply := earlier.reply;
    ELSIF earlier.key IS NOT NULL AND earlier.outcome IS NULL THEN
        verdict := txbox.doubt_about(earlier, message_topic, message_id);
    END IF;
    verdict := coalesce(verdict, 'new');
    IF verdict <> 'new' OR allowed_ms IS NULL THEN
        RETURN;
    END IF;

    PERFORM txbox.commit_durably();
    PERFORM pg_advisory_xact_lock_shared('txbox.call'::regclass::int, txbox.call_lock(message_id));
    IF earlier.key IS NOT NULL THEN
        DELETE FROM txbox.call WHERE owner = owner_id AND id = claim AND key = call_key;
    END IF;
    INSERT INTO txbox.call (owner, topic, id, key, dependency, name, token, expires_at)
    VALUES (owner_id, message_topic, claim, call_key, dependency_name, call_name, attempt,
            clock_timestamp() + allowed_ms * interval '1 ms')
    ON CONFLICT DO NOTHING;

    -- Applying a message deletes its records of calls. So only a check after the insert can show
    -- that another instance has not already made this call.
    IF NOT FOUND OR (CASE WHEN parked_number = 0
                          THEN EXISTS (SELECT FROM txbox.claim_of(owner_id, message_topic, message_id))
                          ELSE NOT EXISTS (SELECT FROM txbox.parked WHERE number = parked_number
                                             AND txbox.is_unchanged(state, failed_at, failed_at_us)) END) THEN
        RAISE serialization_failure USING MESSAGE = 'another attempt has taken the message over';
    END IF;
END $$;

-- Records how an attempt's call ended. A NULL outcome says that it did nothing.
CREATE OR REPLACE FUNCTION txbox.end_call(
    owner_id int, message_id bytea, call_key uuid, attempt bigint, call_outcome text,
    call_reply bytea) RETURNS void
LANGUAGE sql SET enable_seqscan = off SET jit = off AS $$
    UPDATE txbox.call SET outcome = call_outcome, reply = call_reply
    WHERE (owner, id, key, token) = (owner_id, txbox.short_id(message_id), call_key, attempt)
      AND call_outcome IS NOT NULL;

    DELETE FROM txbox.call
    WHERE (owner, id, key, token) = (owner_id, txbox.short_id(message_id), call_key, attempt)
      AND call_outcome IS NULL;
$$;

-- Returns the seconds until `cost` tokens are there, and takes them if that is within `max_wait`.
-- A negative cost gives tokens back.
CREATE OR REPLACE FUNCTION txbox.take_tokens(
    owner_id int, bucket_name text, tenant_hash bigint, rate float8, burst float8, cost float8,
    max_wait float8) RETURNS float8
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    missing float8;
    wait float8;
BEGIN
    INSERT INTO txbox.bucket AS bucket (owner, name, tenant, spent, at)
    VALUES (owner_id, bucket_name, tenant_hash, 0, clock_timestamp())
    ON CONFLICT (owner, name, tenant) DO UPDATE
    SET spent = greatest(
            bucket.spent - rate * greatest(extract(epoch FROM excluded.at - bucket.at), 0), 0),
        at = greatest(excluded.at, bucket.at)
    RETURNING spent INTO missing;

    wait := greatest(least(cost, burst) - (burst - missing), 0) / rate;
    IF wait <= max_wait OR cost < 0 THEN
        UPDATE txbox.bucket SET spent = greatest(missing + cost, 0)
        WHERE owner = owner_id AND name = bucket_name AND tenant = tenant_hash;
    END IF;
    RETURN wait;
END $$;
