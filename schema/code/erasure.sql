-- Erasing the messages of a key, or one message.
--
-- Rows are deleted and never emptied, so nothing is left that could be sent or handled as a
-- tombstone. Claims stay, so a copy that the broker still holds is a duplicate. Stream numbers do not
-- name rows of the outbox, so no gap comes of it.
--
-- A message may have its key in one database and only its id in another. So the messages are first
-- found in every database, and then each database is given them all.

-- The messages that this database has, with topics and ids in hex. `sent_at` is null if no consumer
-- can have one. A conflict's id is another message's, so it says nothing of other rows with that id.
CREATE OR REPLACE FUNCTION txbox.find_for_erasure(wanted jsonb) RETURNS json
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
SET enable_seqscan = off AS $$
DECLARE
    names record := txbox.erasure_names(wanted);
    ids bytea[] := txbox.bytes_meant_by(names.ids);
    keys bytea[] := txbox.bytes_meant_by(names.keys);
BEGIN
    RETURN (
        SELECT json_agg(json_build_object('topic', encode(topic, 'hex'), 'id', encode(id, 'hex'), 'sent_at', sent_at,
                                          'is_in_outbox', is_in_outbox, 'is_conflict', is_conflict))
        FROM (SELECT convert_to(topic, 'UTF8'), convert_to(id, 'UTF8'),
                     CASE WHEN state IN ('pending', 'published') THEN published_at END, true, false
              FROM txbox.search_outbox(names.ids, names.keys, '{}') match,
              LATERAL (SELECT * FROM txbox.messages WHERE seq = match OFFSET 0) message
              UNION ALL
              SELECT topic, parked.id, CASE WHEN kind = 'consumer' THEN coalesce(published_at, parked_at) END,
                     false, parked.id = '' OR (history @> '[{"reason": "conflict"}]') IS TRUE
              FROM (SELECT * FROM txbox.search_parked(keys, '{}')
                    UNION ALL SELECT * FROM txbox.parked_with_ids(ids)
                    UNION ALL
                    SELECT letter.* FROM txbox.dead_letter dead,
                    LATERAL (SELECT * FROM txbox.parked
                             WHERE number = dead.number AND txbox.is_unreadable_row_of(parked, names.name)
                             OFFSET 0) letter
                    WHERE dead.reason = 'invalid_row') parked
              JOIN txbox.owner ON owner.id = parked.owner
              UNION ALL
              SELECT convert_to(topic, 'UTF8'), coalesce(id, ''), coalesce(published_at, now()), false, id IS NULL
              FROM txbox.gap_messages() WHERE id = ANY (ids) OR key = ANY (keys)
              UNION ALL
              -- A purged dead letter leaves its calls behind, and they do not have its key.
              SELECT coalesce(topic, ''), id, began_at, false, false FROM txbox.call
              WHERE id = ANY (ids)
                 OR txbox.mentions(reply, names.name)
                    AND (SELECT purged FROM txbox.claim_of(owner, coalesce(topic, ''), call.id))
             ) found (topic, id, sent_at, is_in_outbox, is_conflict)
        WHERE (topic <> convert_to(names.only_topic, 'UTF8')) IS NOT TRUE);
END $$;

CREATE OR REPLACE FUNCTION txbox.seqs_to_erase(wanted jsonb, gathered json) RETURNS bigint[]
LANGUAGE sql STABLE AS $$
    WITH elsewhere AS MATERIALIZED (SELECT * FROM txbox.found_elsewhere(gathered))
    SELECT ARRAY(
        SELECT seq FROM txbox.erasure_names(wanted),
        txbox.outbox_rows(ARRAY(SELECT txbox.search_outbox(ids || ARRAY(SELECT id FROM elsewhere), keys, '{}')))
        WHERE (id = ANY (ids) OR key = ANY (keys)) AND (topic <> only_topic) IS NOT TRUE
           OR (topic, id) IN (TABLE elsewhere))
$$;

-- A route may have parked a row since the messages were found, but only with one of the ids that
-- were found.
CREATE OR REPLACE FUNCTION txbox.parked_to_erase(wanted jsonb, gathered json, seqs bigint[])
RETURNS SETOF txbox.parked
LANGUAGE sql STABLE AS $$
    WITH message AS MATERIALIZED (SELECT * FROM txbox.erasure_messages(gathered)),
    named AS MATERIALIZED (
        SELECT txbox.bytes_meant_by(ids) AS ids, txbox.bytes_meant_by(keys) AS keys,
               convert_to(only_topic, 'UTF8') AS only_topic, name AS wanted_name
        FROM txbox.erasure_names(wanted))
    SELECT parked.*
    FROM txbox.parked_with_ids(ARRAY(SELECT id FROM message UNION ALL
                                     SELECT convert_to(id, 'UTF8') FROM txbox.outbox_rows(seqs))) parked
    JOIN txbox.owner ON owner.id = parked.owner, named
    WHERE (parked.id = ANY (ids) OR key = ANY (keys)) AND (topic <> only_topic) IS NOT TRUE
       OR outbox_seq IN (SELECT unnest(seqs)) OR txbox.is_unreadable_row_of(parked, wanted_name)
       OR kind = 'consumer' AND (history @> '[{"reason": "conflict"}]') IS NOT TRUE
          AND (topic, parked.id) IN (SELECT topic, id FROM message WHERE NOT is_conflict)
$$;

-- Claims the messages for the consumers that have yet to get them, and returns those consumers.
-- It comes first, as in a consumer's own transaction: after it, none of them can be parked anew.
CREATE OR REPLACE FUNCTION txbox.claim_as_erased(gathered json) RETURNS SETOF int
LANGUAGE sql AS $$
    WITH awaited AS (
        SELECT consumer, txbox.topic_scope(consumer, topic) AS scope, txbox.claim_id(id) AS id
        FROM txbox.erasure_messages(gathered), txbox.awaiting_consumers(txbox.readable(topic), id, sent_at) consumer
        WHERE NOT is_conflict
    ), claimed AS (
        INSERT INTO txbox.claim (scope, id, erased) SELECT scope, id, true FROM awaited ORDER BY 1, 2
        ON CONFLICT DO NOTHING RETURNING scope, id)
    SELECT consumer FROM claimed JOIN awaited USING (scope, id)
$$;

CREATE OR REPLACE FUNCTION txbox.from_base_36(digits text) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT sum((strpos('0123456789abcdefghijklmnopqrstuvwxyz', digit) - 1) * round(36::numeric ^ (place - 1)))::bigint
    FROM unnest(string_to_array(reverse(digits), NULL)) WITH ORDINALITY given (digit, place)
$$;

-- Deletes what consumers hold behind a gap, and returns the owner of each row. A withheld message has
-- been acked, so its number (see core/broker/stamp.h) must count as done, or it would be another gap.
CREATE OR REPLACE FUNCTION txbox.erase_gap_messages(wanted jsonb, gathered json) RETURNS SETOF int
LANGUAGE plpgsql SET enable_seqscan = on AS $$
DECLARE
    names record := txbox.erasure_names(wanted);
    keys bytea[] := txbox.bytes_meant_by(names.keys);
    held record;
BEGIN
    FOR held IN
        SELECT owner, topic, origin, stream, number,
               txbox.from_base_36(split_part(stamp, '.', 3)) + txbox.from_base_36(split_part(stamp, '.', 5))
                   AS in_stream
        FROM txbox.withheld
        WHERE key = ANY (keys) AND (topic <> names.only_topic) IS NOT TRUE
           OR (convert_to(topic, 'UTF8'), id) IN (SELECT topic, id FROM txbox.erasure_messages(gathered)
                                                  WHERE NOT is_conflict)
        ORDER BY owner
    LOOP
        PERFORM txbox.lock_positions(held.owner);
        PERFORM txbox.release_withheld(held.owner, held.topic, held.origin, held.stream, ARRAY[held.number]);
        UPDATE txbox.stream_position
        SET done = done + int8multirange(int8range(held.in_stream, held.in_stream + 1))
        WHERE (owner, topic, origin, stream) = (held.owner, held.topic, held.origin, held.stream);
        RETURN NEXT held.owner;
    END LOOP;

    RETURN QUERY
    DELETE FROM txbox.fill_copy copy USING txbox.fill
    WHERE fill.id = copy.fill
      AND (convert_to(topic, 'UTF8'), convert_to(copy.id, 'UTF8'))
          IN (SELECT topic, id FROM txbox.erasure_messages(gathered) WHERE NOT is_conflict)
    RETURNING owner;
END $$;

-- Deletes parked rows in any state, lets their followers go on, and returns them.
CREATE OR REPLACE FUNCTION txbox.erase_parked(numbers bigint[]) RETURNS SETOF txbox.parked
LANGUAGE plpgsql AS $$
DECLARE
    owners int[];
    keys bigint[];
    gone txbox.parked;
BEGIN
    SELECT array_agg(owner), array_agg(key_hash) INTO owners, keys FROM txbox.parked WHERE number = ANY (numbers);
    PERFORM txbox.lock_keys(owner, array_agg(key_hash))
    FROM unnest(owners, keys) line (owner, key_hash) GROUP BY owner ORDER BY owner;

    FOR gone IN DELETE FROM txbox.parked WHERE number = ANY (numbers) RETURNING * LOOP
        -- Otherwise a replay would count the deleted dead letter as applied.
        UPDATE txbox.replay SET withdrawn = withdrawn + 1
        WHERE id = gone.replay AND gone.state NOT IN ('dead', 'discarded');
        UPDATE txbox.claim SET erased = true
        WHERE (gone.history @> '[{"reason": "conflict"}]') IS NOT TRUE
          AND (scope, id) = (SELECT scope, id FROM txbox.claim_of(gone.owner, gone.topic, gone.id));
        gone.payload := NULL;
        RETURN NEXT gone;
    END LOOP;

    PERFORM txbox.advance_lines(owner, array_agg(key_hash))
    FROM unnest(owners, keys) line (owner, key_hash) GROUP BY owner;
END $$;

-- Leaves of the messages' claims only what recognises a duplicate, and deletes their calls. `kept`
-- counts the claims whose id has the key in it.
CREATE OR REPLACE FUNCTION txbox.erase_calls_and_digests(wanted jsonb, gathered json, OUT calls bigint, OUT kept bigint)
LANGUAGE plpgsql AS $$
DECLARE
    met record;
    deleted bigint;
BEGIN
    calls := 0;
    kept := 0;
    FOR met IN
        SELECT owner.id AS owner, topic, message.id FROM txbox.erasure_messages(gathered) message, txbox.owner
        WHERE kind = 'consumer' AND NOT is_conflict
    LOOP
        -- A purged message could be imported again.
        UPDATE txbox.claim SET digest = NULL, sql_digest = NULL, erased = (erased OR purged) IS TRUE,
                               purged = CASE WHEN purged IS NOT NULL THEN false END
        WHERE (scope, id) = (SELECT scope, id FROM txbox.claim_of(met.owner, met.topic, met.id));
        GET DIAGNOSTICS deleted = ROW_COUNT;
        CONTINUE WHEN deleted = 0;
        kept := kept + ((txbox.is_distinctive(wanted ->> 'key')
                         AND position(convert_to(wanted ->> 'key', 'UTF8') IN met.id) > 0) IS TRUE)::int;

        DELETE FROM txbox.call
        WHERE owner = met.owner AND id = txbox.short_id(met.id) AND (topic = met.topic) IS NOT FALSE;
        GET DIAGNOSTICS deleted = ROW_COUNT;
        calls := calls + deleted;
    END LOOP;
END $$;

-- Erases the messages, and says what it removed and which were unresolved. Unless `is_forced`, it fails
-- if any is. A dry run is this function in a transaction that is rolled back.
--
-- It holds up relays and consumers only after the slow searches, and gives way to any that it waits for.
CREATE OR REPLACE FUNCTION txbox.erase(wanted jsonb, gathered json, is_forced boolean, author text, why text)
RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET enable_seqscan = off
SET lock_timeout = '500ms' AS $$
DECLARE
    wanted_name text := (txbox.erasure_names(wanted)).name;
    seqs bigint[] := txbox.seqs_to_erase(wanted, gathered);
    ids text[] := ARRAY(SELECT txbox.readable(id) FROM txbox.erasure_messages(gathered) WHERE NOT is_conflict);
    adopted json := (SELECT json_agg(emptied) FROM txbox.erase_adopted_rows(wanted, gathered) emptied
                     WHERE NOT (wanted -> 'keeps_adopted')::boolean);
    responses record := txbox.erase_responses(wanted, seqs);
    awaiting int[];
    behind_gap int[];
    pending int[];
    unrouted bigint;
    letters txbox.parked[];
    unresolved json;
    consumed record;
    counts jsonb;
BEGIN
    awaiting := ARRAY(SELECT txbox.claim_as_erased(gathered));
    behind_gap := ARRAY(SELECT txbox.erase_gap_messages(wanted, gathered));

    -- From here on no route can park, unpark or pass a message.
    IF seqs <> '{}' OR EXISTS (SELECT FROM txbox.parked_to_erase(wanted, gathered, seqs) JOIN txbox.route
                               ON route.id = owner) THEN
        PERFORM txbox.lock_routes();
        PERFORM FROM txbox.position ORDER BY route FOR UPDATE;
    END IF;
    SELECT array_agg(route.id) FILTER (WHERE state = 'pending'), count(*) FILTER (WHERE state = 'unrouted')
    INTO pending, unrouted
    FROM unnest(seqs) erased, LATERAL (SELECT * FROM txbox.messages WHERE seq = erased OFFSET 0) message
    LEFT JOIN txbox.route ON route.name = message.route
    WHERE state <> 'unrouted' OR NOT EXISTS (
        SELECT FROM txbox.outbox_rows(ARRAY[erased]) kept, txbox.filters_of(kept.xid, kept.seq, kept.topic));
    letters := ARRAY(SELECT gone FROM txbox.erase_parked(ARRAY(
        SELECT number FROM txbox.parked_to_erase(wanted, gathered, seqs))) gone);

    SELECT json_agg(json_build_object(
               'kind', kind, 'name', owner.name, 'state', state, 'messages', messages,
               'is_moving', CASE state
                   WHEN 'pending' THEN EXISTS (SELECT FROM txbox.lease JOIN txbox.route ON route.id = lease.route
                                               WHERE route.id = owner.id AND expires_at > now() AND NOT paused)
                   WHEN 'no_record' THEN EXISTS (SELECT FROM txbox.reader
                                                 WHERE reader.owner = owner.id AND expires_at > now())
                   ELSE false END) ORDER BY kind DESC, owner.name, state)
    INTO unresolved
    FROM (SELECT holder, state, count(*) AS messages
          FROM (SELECT owner, state FROM unnest(letters) WHERE state <> 'discarded'
                UNION ALL SELECT unnest(pending), 'pending'
                UNION ALL SELECT NULL, 'unrouted' FROM generate_series(1, unrouted)
                UNION ALL SELECT unnest(behind_gap), 'behind_gap'
                UNION ALL (SELECT unnest(awaiting), 'no_record' EXCEPT ALL SELECT unnest(behind_gap), 'no_record')
               ) open (holder, state)
          GROUP BY 1, 2) counted
    LEFT JOIN txbox.owner ON owner.id = holder;
    IF unresolved IS NOT NULL AND NOT is_forced THEN
        PERFORM txbox.refuse('some of the messages have just become unresolved; run the command again');
    END IF;

    -- A relay may have these in memory, and must neither send nor park them.
    PERFORM txbox.interrupt_route(id) FROM txbox.route
    WHERE id = ANY (pending) OR id IN (SELECT owner FROM unnest(letters) WHERE due_at <= clock_timestamp());
    DELETE FROM txbox.outbox WHERE seq = ANY (seqs);
    -- A summary has a hash of the key.
    UPDATE txbox.outbox_summary SET hashes = NULL
    WHERE first_seq = ANY (ARRAY(SELECT seq - seq % 500 FROM unnest(seqs) seq));
    DELETE FROM txbox.purged_row
    WHERE route = ANY (ARRAY(SELECT id FROM txbox.route))
      AND seq = ANY (seqs || ARRAY(SELECT outbox_seq FROM unnest(letters)));

    -- A handler that is running must find its message gone before it records another call.
    IF unresolved IS NOT NULL THEN
        LOCK txbox.call IN SHARE ROW EXCLUSIVE MODE;
    END IF;
    consumed := txbox.erase_calls_and_digests(wanted, gathered);

    counts := jsonb_build_object(
        'outbox', cardinality(seqs), 'parked', cardinality(letters) + cardinality(behind_gap),
        'adopted', (SELECT coalesce(sum(deleted), 0) FROM json_to_recordset(adopted) emptied (deleted bigint)),
        'replies', consumed.calls + responses.erased,
        'records', txbox.erase_from_records(wanted, gathered, ARRAY(SELECT number FROM unnest(letters))));
    IF awaiting <> '{}' OR counts @? '$.* ? (@ > 0)' THEN
        INSERT INTO txbox.audit (author, action, why, selection, letters)
        VALUES (author, 'erase',
                CASE WHEN txbox.is_distinctive(wanted_name) THEN replace(why, wanted_name, '[erased]')
                     ELSE regexp_replace(why, txbox.mention_pattern(wanted_name), '[erased]', 'g') END,
                concat_ws(' ', CASE WHEN wanted ? 'key' THEN 'key' ELSE 'id' END || '=[erased]',
                          'topic=' || (wanted ->> 'topic'), CASE WHEN unresolved IS NOT NULL THEN 'force' END),
                (counts -> 'outbox')::bigint + (counts -> 'parked')::bigint);
    END IF;

    RETURN counts || jsonb_build_object(
        'unresolved', coalesce(unresolved, '[]'),
        'kept_names', consumed.kept + responses.kept + (
            SELECT count(*) FROM txbox.cancellation
            WHERE id = ANY (ids) AND txbox.is_distinctive(wanted ->> 'key') AND strpos(id, wanted ->> 'key') > 0),
        'not_erased', (SELECT coalesce(jsonb_agg(jsonb_build_object('table', relation, 'error', error)), '[]')
                       FROM json_to_recordset(adopted) emptied (relation text, error text) WHERE error IS NOT NULL),
        'forwarded', (SELECT count(*) FROM unnest(letters) WHERE forward_at IS DISTINCT FROM 'epoch'),
        'topics', (SELECT coalesce(jsonb_agg(DISTINCT txbox.readable(topic)), '[]')
                   FROM txbox.erasure_messages(gathered) WHERE topic <> ''),
        'sent', (SELECT coalesce(jsonb_object_agg(txbox.readable(topic), messages), '{}')
                 FROM (SELECT topic, count(*) AS messages FROM txbox.erasure_messages(gathered)
                       WHERE sent_at IS NOT NULL GROUP BY topic) by_topic),
        -- Each id makes the search slower.
        'caused', (SELECT count(*) FROM txbox.search_outbox('{}', '{}', ids[:50])));
END $$;

REVOKE ALL ON FUNCTION txbox.find_for_erasure, txbox.erase FROM PUBLIC;
