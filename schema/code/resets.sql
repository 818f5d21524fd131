-- Moving a consumer to another moment of its topics. Only its own rows change: history comes to it
-- as it does to a new consumer, from Kafka or through a fill.
--
-- txbox.reset_consumer() moves the positions in one transaction. To apply messages again, their claims
-- then go page by page, and txbox.begin_sync() lets no instance read until the last page is gone.
--
-- `wanted` is the moment, with NULL for now.

-- Copies what has expired to each topic, before the consumer's own record of it is cleared.
CREATE OR REPLACE FUNCTION txbox.keep_expiry(owner_id int) RETURNS void
LANGUAGE sql AS $$
    WITH whole AS (SELECT expired_before FROM txbox.consumer WHERE owner = owner_id FOR UPDATE)
    UPDATE txbox.subscription its SET expired_before = greatest(its.expired_before, whole.expired_before)
    FROM whole WHERE owner = owner_id
$$;

-- The topics that a reset moves, and where to. Where claims are kept, it goes no further back than
-- they do. `skipped_before` is set if it would bring messages that the consumer went past.
CREATE OR REPLACE FUNCTION txbox.reset_targets(owner_id int, only_topic text, wanted timestamptz,
                                               reapplies boolean)
RETURNS TABLE (topic text, start_at timestamptz, skipped_before timestamptz, has_offsets boolean)
LANGUAGE sql STABLE AS $$
    SELECT its.topic, target, CASE WHEN NOT reapplies AND skipped > target THEN skipped END, its.has_offsets
    FROM txbox.subscription its JOIN txbox.owner ON owner.id = its.owner
    LEFT JOIN txbox.consumer USING (owner),
    greatest(coalesce(wanted, now()),
             CASE WHEN NOT reapplies THEN txbox.expired_before(owner_id, its.topic) END) target,
    txbox.skipped_before(its) passed, greatest(passed, its.start_at) skipped
    WHERE its.owner = owner_id AND its.topic = coalesce(only_topic, its.topic)
      AND (its.topic = ANY (coalesce(topics, last_topics)) OR is_resetting)
$$;

CREATE OR REPLACE FUNCTION txbox.check_reset(owner_id int, only_topic text, wanted timestamptz,
                                             reapplies boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    who txbox.owner := (SELECT owner FROM txbox.owner WHERE id = owner_id);
    moved text[] := ARRAY(SELECT topic FROM txbox.reset_targets(owner_id, only_topic, wanted, reapplies));
    unfinished text[] := ARRAY(SELECT topic FROM txbox.subscription WHERE owner = owner_id AND is_resetting);
BEGIN
    IF moved = '{}' THEN
        PERFORM txbox.refuse(format('consumer %s reads no topic%s', who.name, ' ' || only_topic));
    ELSIF unfinished && moved AND NOT reapplies THEN
        PERFORM txbox.refuse('an earlier reset was interrupted; run it again, with --reapply');
    ELSIF wanted IS NOT NULL AND NOT who.keeps_positions THEN
        PERFORM txbox.refuse(format(
            'consumer %s runs with rabbitmq.declare=false, so it cannot take history from an outbox',
            who.name));
    ELSIF unfinished = '{}' THEN
        PERFORM txbox.refuse_running(who.name);
    END IF;

    -- Messages from the outbox would overtake the older ones that only the queue still has.
    PERFORM txbox.refuse(format(
        'consumer %s has yet to read messages of topic %s that the outbox no longer keeps; run it '
        'until it has caught up, and see: txbox gap list', who.name, topic))
    FROM txbox.stream_position JOIN txbox.sent USING (origin, topic, stream)
    JOIN txbox.subscription USING (owner, topic)
    WHERE owner = owner_id AND topic = ANY (moved) AND wanted IS NOT NULL AND NOT has_offsets
      AND NOT is_new AND txbox.first_missing(done) <= gone_through;

    -- A parked message would be applied before the history of its key.
    PERFORM txbox.refuse(format(
        'consumer %s has %s parked messages in that time range; run it until they are applied or dead, '
        'then replay or discard them with txbox dlq. Purge those that it should get again',
        who.name, count(*)))
    FROM txbox.parked
    WHERE reapplies AND owner = owner_id AND state <> 'discarded' AND txbox.readable(topic) = ANY (moved)
      AND (published_at >= wanted) IS NOT FALSE
    HAVING count(*) > 0;
END $$;

-- Says why applying the messages again could repeat a call that is not idempotent; NULL if it could
-- not.
CREATE OR REPLACE FUNCTION txbox.reapply_hazard(owner_id int) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT CASE WHEN not_idempotent <> '{}'
                    THEN format('consumer %s would call %s again, which is not idempotent', name,
                                array_to_string(not_idempotent, ' and '))
                    WHEN dependencies IS NULL AND upgraded_at IS NOT NULL
                    THEN format('consumer %s has not started since the upgrade, so it may have a '
                                'dependency that is not idempotent', name) END
        FROM txbox.owner WHERE id = owner_id);

-- What a reset would do, and what this database has of each topic's history.
CREATE OR REPLACE FUNCTION txbox.plan_reset(consumer_name text, only_topic text, wanted timestamptz,
                                            reapplies boolean) RETURNS json
LANGUAGE plpgsql SET timezone = 'UTC' SET jit = off AS $$
DECLARE
    owner_id int := txbox.known_owner('consumer', consumer_name);
BEGIN
    PERFORM txbox.check_reset(owner_id, only_topic, wanted, reapplies);
    RETURN json_build_object(
        'hazard', CASE WHEN reapplies THEN txbox.reapply_hazard(owner_id) END,
        'topics', ARRAY(
            SELECT json_build_object(
                'topic', topic, 'skipped_before', skipped_before,
                'claims_expired_before', CASE WHEN start_at > wanted THEN start_at END,
                'outbox_since', (SELECT published_at FROM txbox.outbox
                                 WHERE wanted IS NOT NULL AND topic = target.topic ORDER BY seq LIMIT 1),
                'has_offsets', has_offsets,
                'is_elsewhere', EXISTS (SELECT FROM txbox.stream_position
                                        WHERE owner = owner_id AND topic = target.topic AND origin <> 0
                                          AND origin NOT IN (SELECT id FROM txbox.origin)))
            FROM txbox.reset_targets(owner_id, only_topic, wanted, reapplies) target
            WHERE NOT txbox.is_pattern(topic) ORDER BY topic));
END $$;

-- How many streams a topic has on RabbitMQ: see core/broker/stamp.h.
CREATE OR REPLACE FUNCTION txbox.slot_count() RETURNS int
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 65;

-- RabbitMQ has deleted what was read, so all of it becomes a gap, in every slot of every origin.
CREATE OR REPLACE FUNCTION txbox.reopen_streams(owner_id int, topic_name text, slots int) RETURNS void
LANGUAGE sql AS $$
    SELECT txbox.add_position(owner_id, topic_name, origin, slot, true)
    FROM (SELECT DISTINCT origin FROM txbox.stream_position
          WHERE owner = owner_id AND topic = topic_name) met, generate_series(0, slots - 1) slot;

    UPDATE txbox.stream_position
    SET promised = greatest(promised, upper(done) - 1, 1), promised_run = NULL, done = '{}',
        is_new = true, began_late = false, gap_found_at = clock_timestamp(), resumes_at = NULL
    WHERE owner = owner_id AND topic = topic_name;

    SELECT txbox.open_gap(owner_id, topic_name, origin, stream, confirmed, run)
    FROM txbox.sent WHERE topic = topic_name;
$$;

-- A reset cannot reopen the streams of an origin that the consumer has never read, so a fill does, as
-- long as the consumer has not started since. `senders` has each topic that the fill's database has
-- sent. Returns those that the consumer reads, and whether it still has no position in them.
CREATE OR REPLACE FUNCTION txbox.open_backfills(owner_id int, only_topic text, senders json) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    sender record;
    subscribed txbox.subscription;
    is_unread boolean;
    outcome jsonb := '[]';
BEGIN
    PERFORM txbox.lock_positions(owner_id);
    FOR sender IN
        SELECT sent.*, keeps_positions
        FROM json_to_recordset(senders) sent (topic text, origins bigint[], has_offsets boolean),
             txbox.owner LEFT JOIN txbox.consumer ON consumer.owner = owner.id,
             coalesce(topics, last_topics) its_topics
        WHERE owner.id = owner_id AND topic = coalesce(only_topic, topic)
          AND (topic = ANY (its_topics) OR txbox.patterns_take(its_topics, topic))
        ORDER BY topic
    LOOP
        subscribed := txbox.subscription_of(owner_id, sender.topic);
        is_unread := NOT EXISTS (SELECT FROM txbox.origin WHERE id = ANY (sender.origins))
                 AND NOT EXISTS (SELECT FROM txbox.stream_position
                                 WHERE owner = owner_id AND topic = sender.topic AND origin = ANY (sender.origins));
        -- Of several routes, only a message can show which one sends to this consumer.
        IF is_unread AND cardinality(sender.origins) = 1 AND NOT (sender.has_offsets OR subscribed.has_offsets)
           AND sender.keeps_positions AND subscribed.has_start AND NOT subscribed.has_started
           AND subscribed.start_at < subscribed.subscribed_at THEN
            FOR slot IN 0..txbox.slot_count() - 1 LOOP
                PERFORM txbox.add_position(owner_id, sender.topic, sender.origins[1], slot, true);
                PERFORM txbox.open_gap(owner_id, sender.topic, sender.origins[1], slot, 1, NULL);
            END LOOP;
            is_unread := false;
        END IF;
        outcome := outcome || jsonb_build_object(
            'topic', sender.topic, 'is_unread', is_unread, 'routes', cardinality(sender.origins),
            'has_offsets', sender.has_offsets OR subscribed.has_offsets);
    END LOOP;
    RETURN outcome;
END $$;

-- Returns its entry in the audit trail.
CREATE OR REPLACE FUNCTION txbox.reset_consumer(consumer_name text, only_topic text, wanted timestamptz,
                                                reapplies boolean, overrides boolean, author text,
                                                why text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC'
SET jit = off AS $$
DECLARE
    owner_id int := txbox.known_owner('consumer', consumer_name);
    target record;
    made bigint;
BEGIN
    PERFORM txbox.lock_positions(owner_id);
    PERFORM txbox.check_reset(owner_id, only_topic, wanted, reapplies);
    PERFORM txbox.refuse(hazard || '; to go on all the same, add --override')
    FROM txbox.reapply_hazard(owner_id) hazard WHERE reapplies AND NOT overrides AND hazard IS NOT NULL;

    UPDATE txbox.owner SET resets = resets + 1 WHERE id = owner_id;
    PERFORM txbox.keep_expiry(owner_id);
    UPDATE txbox.consumer SET expired_before = DEFAULT WHERE owner = owner_id;

    FOR target IN SELECT * FROM txbox.reset_targets(owner_id, only_topic, wanted, reapplies) LOOP
        UPDATE txbox.subscription
        SET start_at = target.start_at, has_start = true, is_resetting = reapplies,
            has_started = has_started AND wanted IS NULL, subscribed_at = clock_timestamp(),
            expired_before = CASE WHEN reapplies THEN wanted ELSE expired_before END,
            reapplied_before = CASE WHEN reapplies
                                    THEN coalesce((SELECT max(seen_at) FROM txbox.instance
                                                   WHERE consumer = consumer_name), now())
                                    ELSE reapplied_before END
        WHERE owner = owner_id AND topic = target.topic;
        DELETE FROM txbox.kafka_offset WHERE owner = owner_id AND topic = target.topic;
        DELETE FROM txbox.fill WHERE owner = owner_id AND topic = target.topic;
        DELETE FROM txbox.stream_position
        WHERE owner = owner_id AND topic = target.topic AND target.has_offsets;

        UPDATE txbox.stream_position
        SET owed_from = target.start_at, done = done + txbox.numbers_through(promised)
        WHERE owner = owner_id AND topic = target.topic;
        IF wanted IS NOT NULL THEN
            PERFORM txbox.reopen_streams(owner_id, target.topic, txbox.slot_count());
        END IF;
    END LOOP;

    INSERT INTO txbox.audit (author, action, why, selection, letters)
    VALUES (author, 'consumer reset', why,
            concat_ws(' ', 'consumer=' || consumer_name, 'topic=' || only_topic,
                      'to=' || CASE WHEN wanted IS NULL THEN 'now' WHEN wanted = '-infinity' THEN 'start'
                                    ELSE to_json(wanted) #>> '{}' END,
                      CASE WHEN reapplies THEN 'reapply' END, CASE WHEN overrides THEN 'override' END), 0)
    RETURNING entry INTO made;
    RETURN made;
END $$;

-- Deletes the next page of the claims that are to be applied again, and counts them in the audit
-- entry. It begins at a scope and an id, and returns where to go on: NULL once the reset is finished.
--
-- A claim of 0.1 counts for every topic, so those that still need it get one of their own.
CREATE OR REPLACE FUNCTION txbox.reset_claims(consumer_name text, audit_entry bigint, first_scope bigint,
                                              first_id bytea, OUT claims bigint, OUT next_scope int,
                                              OUT next_id bytea)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    clock_skew constant interval := '1 hour';
    owner_id int := txbox.known_owner('consumer', consumer_name);
    has_parked boolean := EXISTS (SELECT FROM txbox.count_parked(ARRAY[owner_id]));
    paged txbox.claim_scope;
    last_id bytea;
    affected record;
BEGIN
    PERFORM txbox.lock_positions(owner_id);
    -- Another reset has begun, and the pages that this one has deleted so far do not count for it.
    IF EXISTS (SELECT FROM txbox.audit WHERE entry > audit_entry AND action = 'consumer reset'
                 AND starts_with(selection, format('consumer=%s ', consumer_name))) THEN
        PERFORM txbox.refuse('another command has reset this consumer meanwhile');
    END IF;
    claims := 0;
    SELECT * INTO paged FROM txbox.claim_scope its
    WHERE owner = owner_id AND id >= first_scope AND EXISTS (
        SELECT FROM txbox.subscription WHERE owner = owner_id AND is_resetting
           AND (convert_to(topic, 'UTF8') = its.topic) IS NOT FALSE)
    ORDER BY id LIMIT 1;
    IF NOT FOUND THEN
        UPDATE txbox.subscription SET is_resetting = false WHERE owner = owner_id AND is_resetting;
        RETURN;
    END IF;
    SELECT id INTO last_id FROM (SELECT id FROM txbox.claim WHERE scope = paged.id AND id >= first_id
                                 ORDER BY id LIMIT 10000) page ORDER BY id DESC LIMIT 1;

    FOR affected IN
        SELECT name, txbox.topic_scope(owner_id, name) AS scope,
               CASE WHEN is_resetting THEN start_at - clock_skew ELSE 'infinity' END AS kept_before
        FROM txbox.subscription, convert_to(topic, 'UTF8') name
        WHERE owner = owner_id AND (name = paged.topic) IS NOT FALSE
    LOOP
        IF paged.topic IS NULL THEN
            INSERT INTO txbox.claim (scope, id, claimed_at, digest, degraded, purged, erased)
            SELECT affected.scope, txbox.swap_uuid_form(id), claimed_at, digest, degraded, purged, erased
            FROM txbox.claim
            WHERE scope = paged.id AND id BETWEEN first_id AND last_id
              AND (claimed_at < affected.kept_before OR erased IS NOT NULL
                   OR has_parked AND affected.name IN (SELECT txbox.parked_topics(owner_id, id)))
            ON CONFLICT DO NOTHING;
        ELSE
            DELETE FROM txbox.claim
            WHERE scope = paged.id AND id BETWEEN first_id AND last_id AND claimed_at >= affected.kept_before
              AND erased IS NULL  -- Kafka may still have the message
              AND NOT (has_parked
                       AND affected.name IN (SELECT txbox.parked_topics(owner_id, txbox.swap_uuid_form(id))));
            GET DIAGNOSTICS claims = ROW_COUNT;
        END IF;
    END LOOP;
    IF paged.topic IS NULL THEN
        DELETE FROM txbox.claim WHERE scope = paged.id AND id BETWEEN first_id AND last_id;
        GET DIAGNOSTICS claims = ROW_COUNT;
    END IF;

    next_scope := paged.id + (last_id IS NULL)::int;
    next_id := coalesce(last_id || E'\\x00'::bytea, '');
    UPDATE txbox.audit SET letters = letters + claims WHERE entry = audit_entry;
END $$;

REVOKE ALL ON FUNCTION txbox.reset_consumer, txbox.reset_claims, txbox.open_backfills FROM PUBLIC;
