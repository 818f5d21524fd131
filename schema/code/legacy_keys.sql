-- The idempotency keys of 0.1, which leave out the topic. A message for which 0.1 may have called
-- a service keeps them, or the service would do the work again.
--
-- An idempotent call that 0.1 made and did not commit left no trace here, so the message's age has
-- to decide. Each answer stays the same from one attempt to the next.

-- Whether 0.1 may have run a message. A number, a time or an origin of 0 is none.
CREATE OR REPLACE FUNCTION txbox.predates_upgrade(owner_id int, message_topic bytea, message_id bytea,
                                                  parked_number bigint, published_us bigint,
                                                  origin_id bigint)
RETURNS boolean
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
DECLARE
    clock_skew CONSTANT interval := '1 min';
    longest_backlog CONSTANT interval := '15 days';
    upgraded timestamptz;
    had_topic boolean;
    leeway interval;
    published numeric := nullif(published_us, 0) / 1e6;
    arrived timestamptz;
    setbacks jsonb;
BEGIN
    -- Another producer's clock may run ahead, so its messages get some leeway. This database's own
    -- messages get none where a new message could take the key of an old one with the same id. A
    -- parked message has no origin, so txbox.legacy_key records whether it got leeway at first.
    SELECT upgraded_at, txbox.readable(message_topic) = ANY (legacy_topics) IS NOT FALSE,
           CASE WHEN cardinality(legacy_topics) > 1
                     AND (parked_number <> 0 OR EXISTS (SELECT FROM txbox.origin WHERE id = origin_id))
                THEN '0' ELSE clock_skew END
    INTO upgraded, had_topic, leeway FROM txbox.owner WHERE id = owner_id;
    SELECT parked_at, history INTO arrived, setbacks FROM txbox.parked WHERE number = parked_number;
    arrived := coalesce(arrived, now());

    -- A conflict does not run until an operator has replayed it.
    IF setbacks @> '[{"reason": "conflict"}]' THEN
        RETURN EXISTS (SELECT FROM jsonb_array_elements(setbacks) setback
                       WHERE setback ->> 'reason' <> 'conflict'
                         AND (setback ->> 'at')::timestamptz <= upgraded);
    END IF;

    RETURN arrived <= upgraded
        -- Another producer may give no time, or one that cannot be right.
        OR had_topic AND CASE WHEN published <= extract(epoch FROM arrived + clock_skew)
                              THEN published <= extract(epoch FROM upgraded + leeway)
                              ELSE arrived <= upgraded + longest_backlog END
        OR EXISTS (SELECT FROM txbox.legacy_key
                   WHERE owner = owner_id AND id = txbox.short_id(message_id) AND topic = message_topic)
        OR EXISTS (
            SELECT FROM txbox.call
            WHERE owner = owner_id AND id = txbox.short_id(message_id) AND began_at <= upgraded
              AND coalesce(topic = message_topic, NOT EXISTS (
                      SELECT FROM txbox.parked_topics(owner_id, call.id) other
                      WHERE other <> txbox.short_id(message_topic))));
END $$;

-- Such a key goes to the first topic whose message makes the call, so that the same id on another
-- topic gets a key of its own. This commits before the call is made. True if the message has it.
CREATE OR REPLACE FUNCTION txbox.take_legacy_key(owner_id int, message_topic bytea, message_id bytea,
                                                 call_key uuid) RETURNS boolean
LANGUAGE sql SET enable_seqscan = off SET jit = off AS $$
    SELECT set_config('synchronous_commit', 'on', true)
    WHERE current_setting('synchronous_commit') = 'off';

    INSERT INTO txbox.legacy_key (owner, id, key, topic)
    VALUES (owner_id, txbox.short_id(message_id), call_key, message_topic) ON CONFLICT DO NOTHING;

    SELECT topic = message_topic FROM txbox.legacy_key
    WHERE (owner, id, key) = (owner_id, txbox.short_id(message_id), call_key);
$$;
