-- Finding messages by id, key or cause.
--
-- An index on these would slow every writer. Instead the relay summarizes the outbox, 500 sequence
-- numbers at a time. A search reads only the ranges whose summary matches, and the rows that no
-- summary covers. So its answer is the same however far behind the summaries are.

-- The bytes that a user may mean by an id or a key: the text, or what txbox.readable() shows as that.
CREATE OR REPLACE FUNCTION txbox.bytes_meant_by(names text[]) RETURNS bytea[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT convert_to(name, 'UTF8') FROM unnest(names) name
                 UNION
                 SELECT bytes
                 FROM (SELECT name, decode(name, 'escape') AS bytes FROM unnest(names) name
                       WHERE strpos(name, E'\\') > 0
                         AND name COLLATE "C" ~ E'^([^\\\\]|\\\\\\\\|\\\\[0-3][0-7][0-7])*$' OFFSET 0) decoded
                 WHERE txbox.readable(bytes) = name)
$$;

-- A key, and what Kafka Connect's JsonConverter makes of it, as `txbox adopt` does too.
CREATE OR REPLACE FUNCTION txbox.key_spellings(key text) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT spelling FROM txbox.connect_json(to_json(key)) quoted, unnest(ARRAY[
                     key, quoted,
                     '{"schema":{"type":"string","optional":false},"payload":' || quoted || '}',
                     '{"schema":{"type":"string","optional":true},"payload":' || quoted || '}']) spelling
                 WHERE key IS NOT NULL)
$$;

-- Where the value of causation-id starts in packed headers (core/base/message.h); NULL if it is absent.
CREATE OR REPLACE FUNCTION txbox.packed_cause_start(headers bytea) RETURNS int
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN nullif(position(E'\\000\\000\\000\\014causation-id\\000'::bytea IN headers), 0) + 21;

CREATE OR REPLACE FUNCTION txbox.packed_cause(headers bytea) RETURNS bytea
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN substr(headers, txbox.packed_cause_start(headers),
              greatest(position(E'\\000'::bytea IN substr(headers, txbox.packed_cause_start(headers))) - 1, 0));

-- No row if the summaries were made in another cluster, whose transaction ids mean nothing here.
CREATE OR REPLACE FUNCTION txbox.summarized() RETURNS SETOF txbox.summary_position
LANGUAGE sql STABLE AS $$
    SELECT * FROM txbox.summary_position
    WHERE xmin = saved_by::xid AND cluster = (SELECT system_identifier FROM pg_control_system())
$$;

-- The ranges into which a writer has committed since they were summarized.
CREATE OR REPLACE FUNCTION txbox.outdated_summaries(at txbox.summary_position) RETURNS SETOF bigint
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
SET jit = off SET plan_cache_mode = force_generic_plan SET max_parallel_workers_per_gather = 0 AS $$
BEGIN
    RETURN QUERY
    SELECT seq - seq % 500 FROM pg_snapshot_xip(at.seen) writer,
    LATERAL (SELECT seq FROM txbox.outbox WHERE xid >= writer AND xid <= writer AND seq < at.next_seq
             ORDER BY xid, seq OFFSET 0) late
    UNION
    SELECT seq - seq % 500
    FROM (SELECT seq FROM txbox.outbox WHERE xid >= pg_snapshot_xmax(at.seen) AND seq < at.next_seq
          ORDER BY xid, seq OFFSET 0) late;
END $$;

CREATE OR REPLACE FUNCTION txbox.summarize_range(first bigint) RETURNS void
LANGUAGE plpgsql SET enable_sort = on SET enable_hashagg = off AS $$
BEGIN
    INSERT INTO txbox.outbox_summary
    SELECT first, ARRAY(
        SELECT DISTINCT hash
        FROM (SELECT unnest(ARRAY[hashtext(id COLLATE "C"), hashtext(key COLLATE "C"),
                                  hashtext((headers ->> 'causation-id') COLLATE "C")]) AS hash
              FROM txbox.outbox WHERE seq >= first AND seq < first + 500) hashed
        WHERE hash IS NOT NULL ORDER BY hash)
    ON CONFLICT (first_seq) DO UPDATE SET hashes = excluded.hashes;
END $$;

-- Brings the summaries up to date, for about `allowed`. True if there is more to do.
CREATE OR REPLACE FUNCTION txbox.summarize_outbox(allowed interval) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan
SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    -- Taken first, so that every summary made below has all the rows that it shows.
    snapshot pg_snapshot;
    at txbox.summary_position;
    ends_at timestamptz;
    first bigint;
    has_worked boolean := false;
BEGIN
    IF NOT pg_try_advisory_xact_lock('txbox.outbox_summary'::regclass::int, 0) OR txbox.outbox_moved() THEN
        RETURN false;
    END IF;
    snapshot := pg_current_snapshot();
    SELECT * INTO at FROM txbox.summarized();
    DELETE FROM txbox.outbox_summary
    WHERE first_seq <= coalesce((SELECT min(seq) - 500 FROM txbox.outbox WHERE at.seen IS NOT NULL),
                                9223372036854775807);
    INSERT INTO txbox.outbox_summary SELECT txbox.outdated_summaries(at)
    ON CONFLICT (first_seq) DO UPDATE SET hashes = NULL;

    ends_at := clock_timestamp() + allowed;
    FOR first IN SELECT first_seq FROM txbox.outbox_summary WHERE hashes IS NULL LOOP
        PERFORM txbox.summarize_range(first);
        has_worked := true;
        EXIT WHEN clock_timestamp() > ends_at;
    END LOOP;
    WHILE clock_timestamp() <= ends_at LOOP
        SELECT min(seq) - min(seq) % 500 INTO first FROM txbox.outbox WHERE seq >= coalesce(at.next_seq, 0);
        EXIT WHEN (first + 500 <= txbox.last_outbox_seq()) IS NOT TRUE;
        PERFORM txbox.summarize_range(first);
        at.next_seq := first + 500;
        has_worked := true;
    END LOOP;

    IF has_worked THEN
        DELETE FROM txbox.summary_position;
        INSERT INTO txbox.summary_position VALUES (at.next_seq, snapshot);
    END IF;
    RETURN clock_timestamp() > ends_at;
END $$;
REVOKE EXECUTE ON FUNCTION txbox.summarize_outbox FROM PUBLIC;

CREATE OR REPLACE FUNCTION txbox.is_wanted(id text, key text, headers jsonb,
                                           ids text[], keys text[], causes text[]) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN id = ANY (ids) OR key = ANY (keys) OR causes <> '{}' AND headers ->> 'causation-id' = ANY (causes);

-- The sequence numbers of the messages that have one of these ids, keys or causes.
CREATE OR REPLACE FUNCTION txbox.search_outbox(ids text[], keys text[], causes text[]) RETURNS SETOF bigint
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_indexscan = on SET enable_bitmapscan = off
SET jit = off SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    wanted int[] := ARRAY(SELECT DISTINCT hashtext(name COLLATE "C") FROM unnest(ids || keys || causes) name);
    at txbox.summary_position;
    firsts bigint[];
    next_seq bigint;
BEGIN
    SELECT * INTO at FROM txbox.summarized();
    next_seq := coalesce(at.next_seq, 0);
    firsts := ARRAY(SELECT first_seq FROM txbox.outbox_summary
                    WHERE first_seq < next_seq AND (hashes IS NULL OR EXISTS (
                        SELECT FROM unnest(wanted) hash WHERE hashes[width_bucket(hash, hashes)] = hash))
                    UNION
                    SELECT txbox.outdated_summaries(at));
    RETURN QUERY
    SELECT found.seq FROM unnest(firsts) first,
    LATERAL (SELECT seq FROM txbox.outbox
             WHERE seq >= first AND seq < first + 500 AND txbox.is_wanted(id, key, headers, ids, keys, causes)
             OFFSET 0) found;

    -- The statistics are too often stale to leave this choice to the planner.
    IF (SELECT max(seq) - next_seq > (max(seq) - min(seq)) / 3 FROM txbox.outbox) THEN
        PERFORM set_config('enable_seqscan', 'on', true), set_config('enable_indexscan', 'off', true);
    END IF;
    RETURN QUERY
    SELECT seq FROM txbox.outbox WHERE seq >= next_seq AND txbox.is_wanted(id, key, headers, ids, keys, causes);
END $$;

-- The parked rows that have one of these ids.
CREATE OR REPLACE FUNCTION txbox.parked_with_ids(ids bytea[]) RETURNS SETOF txbox.parked
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT found.* FROM (SELECT DISTINCT unnest(ids)) wanted (id),
    LATERAL (SELECT * FROM txbox.parked WHERE id = wanted.id OFFSET 0) found;
END $$;

-- The parked rows that have one of these keys or causes. It reads the whole table, in parallel.
CREATE OR REPLACE FUNCTION txbox.search_parked(keys bytea[], causes bytea[]) RETURNS SETOF txbox.parked
LANGUAGE plpgsql STABLE SET enable_seqscan = on SET jit = off SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY
    SELECT * FROM txbox.parked
    WHERE key = ANY (keys) OR causes <> '{}' AND txbox.packed_cause(headers) = ANY (causes);
END $$;

-- What consumers hold until a gap is filled: later messages, and those copied from another database.
CREATE OR REPLACE FUNCTION txbox.gap_messages()
RETURNS TABLE (owner int, topic text, id bytea, key bytea, type bytea, cause bytea, published_at timestamptz)
LANGUAGE sql STABLE AS $$
    SELECT owner, topic, id, key, type, txbox.packed_cause(headers), published_at FROM txbox.withheld
    UNION ALL
    SELECT owner, topic, convert_to(copy.id, 'UTF8'), convert_to(key, 'UTF8'), convert_to(type, 'UTF8'),
           convert_to(headers ->> 'causation-id', 'UTF8'), published_at
    FROM txbox.fill_copy copy JOIN txbox.fill ON fill.id = copy.fill
$$;

-- The consumers of this database that should get a message, and have no record of it.
CREATE OR REPLACE FUNCTION txbox.awaiting_consumers(its_topic text, its_id bytea, published_at timestamptz)
RETURNS SETOF int
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN QUERY
    SELECT DISTINCT reading.owner
    FROM (SELECT owner, topic, start_at, subscribed_at FROM txbox.subscription named
          WHERE topic = its_topic
             -- A consumer that is stopped has yet to meet a new topic that its pattern takes.
             OR txbox.patterns_take(ARRAY[topic], its_topic)
                AND NOT EXISTS (SELECT FROM txbox.subscription WHERE (owner, topic) = (named.owner, its_topic))
                AND topic IN (SELECT topic FROM txbox.patterns_of(named.owner))
          UNION ALL
          -- Only its claims show which topics a caller of txbox.receive() reads.
          SELECT owner, its_topic, NULL, NULL FROM txbox.claim_scope JOIN txbox.consumer USING (owner)
          WHERE topics = '{}' AND topic = txbox.short_id(convert_to(its_topic, 'UTF8'))) reading
    JOIN txbox.consumer unretired USING (owner)
    WHERE published_at >= greatest(start_at, txbox.expired_before(owner, topic))
      AND NOT EXISTS (SELECT FROM txbox.stream_position at
                      WHERE (at.owner, at.topic) = (reading.owner, its_topic) AND began_late
                        AND published_at < subscribed_at)
      AND NOT EXISTS (SELECT FROM txbox.claim_of(owner, convert_to(its_topic, 'UTF8'), its_id) OFFSET 0);
END $$;
