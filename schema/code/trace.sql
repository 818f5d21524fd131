-- Where a message is, and which messages caused it or came of it.

-- Each kept message, once for each route that takes it.
-- `state` is pending, published, parked, cancelled, purged or unrouted; `parked_as` is the parking state.
CREATE OR REPLACE VIEW txbox.messages AS
SELECT message.id, message.topic, message.key, message.type, message.seq, message.published_at,
       message.deliver_at, route.name AS route,
       CASE WHEN route.id IS NULL THEN 'unrouted'
            WHEN purged_row.is_cancelled
                 OR (parked.state = 'scheduled' OR NOT txbox.has_passed(at, message.xid, message.seq))
                    AND txbox.is_cancelled(message.id, message.published_at, message.deliver_at)
                THEN 'cancelled'
            WHEN parked.number IS NOT NULL THEN 'parked'
            WHEN NOT txbox.has_passed(at, message.xid, message.seq) THEN 'pending'
            WHEN purged_row.seq IS NOT NULL THEN 'purged'
            ELSE 'published' END AS state,
       parked.state AS parked_as, parked.number AS parked_number
FROM txbox.outbox message
LEFT JOIN txbox.route ON txbox.route_takes(route.*, message.seq, message.topic)
LEFT JOIN txbox.position at ON at.route = route.id
-- A plain join would read every parked row to find one, while a storm has left no statistics.
LEFT JOIN LATERAL (SELECT number, state FROM txbox.parked
                   WHERE owner = route.id AND outbox_seq = message.seq LIMIT 1) parked ON true
LEFT JOIN txbox.purged_row ON (purged_row.route, purged_row.seq) = (route.id, message.seq);

-- Each claim, and what became of its message. `state` is applied, parked, purged or erased.
--
-- A claim is here twice: under its stored id, which has an index, and under the swapped form. The two
-- parts have no conditions of their own, so that a join on `claim_id` can use the index too.
CREATE OR REPLACE VIEW txbox.claim_states AS
SELECT txbox.readable(plain_id) AS id, claim.scope, claim_id, is_swapped, owner.name AS consumer,
       CASE WHEN parked.number IS NOT NULL THEN 'parked'
            WHEN erased THEN 'erased' WHEN purged THEN 'purged' ELSE 'applied' END AS state,
       parked.state AS parked_as, parked.number AS parked_number, degraded, claimed_at,
       purged IS NOT NULL AS has_waited, its.topic AS scope_topic
FROM (SELECT *, id AS claim_id, false AS is_swapped FROM txbox.claim
      UNION ALL
      SELECT *, txbox.swap_uuid_form(id), true FROM txbox.claim) claim
JOIN txbox.claim_scope its ON its.id = claim.scope
JOIN txbox.owner ON owner.id = its.owner
CROSS JOIN LATERAL (SELECT txbox.swap_scope_form(its.topic, claim.id) AS plain_id) unpacked
LEFT JOIN LATERAL (
    -- A conflict is another payload under the same id, and says nothing of this one.
    SELECT number, state FROM txbox.parked
    WHERE owner = its.owner AND reason IS DISTINCT FROM 'conflict'
      AND (txbox.short_id(topic) = its.topic OR its.topic IS NULL)
      AND (id = plain_id OR (length(id) >= 256 AND txbox.claim_id(id) = plain_id))  -- parked_by_long_id
    LIMIT 1) parked ON true;

-- No scope of 0.1's claims has a greater id. The planner calls this too, and so knows when there are
-- none to scan. Otherwise it would compile every query of txbox.consumed, which takes most of a second.
CREATE OR REPLACE FUNCTION txbox.last_legacy_scope() RETURNS int
LANGUAGE plpgsql STABLE COST 1000 AS $$
BEGIN
    RETURN (SELECT coalesce(max(id), 0) FROM txbox.claim_scope WHERE topic IS NULL);
EXCEPTION WHEN insufficient_privilege THEN
    RETURN 2147483647;  -- for a role that may read only the view
END $$;

-- Each topic and id that a consumer still remembers. Search it by `claim_id = txbox.claim_id('the id')`,
-- which has an index except among 0.1's claims.
CREATE OR REPLACE VIEW txbox.consumed AS
SELECT id, claim_id, consumer, state, parked_as, parked_number, degraded, claimed_at,
       txbox.readable(scope_topic) AS topic
FROM txbox.claim_states
WHERE is_swapped = (scope_topic IS NULL) AND (NOT is_swapped OR scope <= txbox.last_legacy_scope());

-- The ids of the messages that have one of these ids, keys or causes, and the ids of their causes.
-- With `is_thorough` it reads instead the tables that cannot be searched quickly.
CREATE OR REPLACE FUNCTION txbox.related_ids(ids text[], wanted_key text, is_thorough boolean, at_most int)
RETURNS SETOF text
LANGUAGE plpgsql STABLE SET jit = off SET enable_seqscan = off AS $$
DECLARE
    keys text[] := txbox.key_spellings(wanted_key);
    id_bytes bytea[] := txbox.bytes_meant_by(ids);
    key_bytes bytea[] := txbox.bytes_meant_by(keys);
BEGIN
    IF is_thorough THEN
        RETURN QUERY
        SELECT txbox.readable(unnest(ARRAY[id, cause]))
        FROM (SELECT id, txbox.packed_cause(headers) AS cause, published_at
              FROM txbox.search_parked(key_bytes, id_bytes)
              UNION ALL
              SELECT id, cause, published_at FROM txbox.gap_messages()
              WHERE id = ANY (id_bytes) OR cause = ANY (id_bytes) OR key = ANY (key_bytes)
              ORDER BY published_at DESC LIMIT at_most) found;
    ELSE
        RETURN QUERY
        SELECT unnest(ARRAY[id, headers ->> 'causation-id'])
        FROM (SELECT seq FROM txbox.search_outbox(ids, keys, ids) seq ORDER BY seq DESC LIMIT at_most) found,
        LATERAL (SELECT id, headers FROM txbox.outbox WHERE seq = found.seq OFFSET 0) message
        UNION ALL
        SELECT txbox.readable(txbox.packed_cause(headers)) FROM txbox.parked_with_ids(id_bytes);
    END IF;
END $$;

-- All that is known of these ids: a row for each route and each consumer that has met one.
CREATE OR REPLACE FUNCTION txbox.trace_steps(ids text[])
RETURNS TABLE (id text, topic text, key text, type text, caused_by text, published_at timestamptz,
               deliver_at timestamptz, kind text, name text, state text, at timestamptz, parked_as text,
               parked_number bigint, due_at timestamptz, reason text, error text, history jsonb)
LANGUAGE sql STABLE SET jit = off SET enable_seqscan = off AS $$
    SELECT id, topic, key, type,
           (SELECT headers ->> 'causation-id' FROM txbox.outbox WHERE seq = found LIMIT 1),
           published_at, deliver_at, 'route', route, state,
           CASE WHEN state <> 'cancelled' THEN published_at
                ELSE (SELECT min(cancelled_at) FROM txbox.cancellation
                      WHERE id = message.id AND cancelled_at > published_at) END,
           NULL, NULL::bigint, deliver_at, NULL, NULL, NULL::jsonb
    FROM txbox.search_outbox(ids, '{}', '{}') found,
    LATERAL (SELECT * FROM txbox.messages WHERE seq = found OFFSET 0) message
    WHERE state <> 'parked'
    UNION ALL
    SELECT txbox.readable(parked.id), txbox.readable(topic), txbox.readable(key), txbox.readable(type),
           txbox.readable(txbox.packed_cause(headers)), published_at, NULL, kind, name, 'parked',
           coalesce(failed_at, parked_at), state, number, CASE WHEN state <> 'blocked' THEN due_at END,
           reason, error, txbox.describe_history(history)
    FROM txbox.parked_with_ids(txbox.bytes_meant_by(ids)) parked JOIN txbox.owner ON owner.id = parked.owner
    UNION ALL
    SELECT txbox.readable(held.id), topic, txbox.readable(key), txbox.readable(type), txbox.readable(cause),
           published_at, NULL, kind, name, 'behind_gap', NULL, NULL, NULL, NULL, NULL, NULL, NULL
    FROM txbox.gap_messages() held JOIN txbox.owner ON owner.id = held.owner
    WHERE held.id IN (SELECT unnest(txbox.bytes_meant_by(ids)))
      AND NOT EXISTS (SELECT FROM txbox.claim_of(held.owner, convert_to(topic, 'UTF8'), held.id) OFFSET 0)
    UNION ALL
    SELECT txbox.readable(wanted), txbox.readable(its.topic), NULL, NULL, NULL, NULL, NULL, kind, name, state,
           -- Nothing records when a message was purged, erased, or applied after it had only waited.
           CASE WHEN state = 'applied' AND NOT has_waited THEN claimed_at END, NULL, NULL, NULL,
           CASE WHEN degraded THEN 'degraded' WHEN state = 'applied' AND has_waited THEN 'after_waiting' END,
           NULL, NULL
    FROM txbox.owner JOIN txbox.claim_scope its ON its.owner = owner.id,
    unnest(txbox.bytes_meant_by(ids)) wanted, LATERAL (
        SELECT * FROM txbox.claim_states
        WHERE scope = its.id AND NOT is_swapped
          AND claim_id = txbox.swap_scope_form(its.topic, txbox.short_id(wanted))
        OFFSET 0) claim
    WHERE kind = 'consumer' AND state <> 'parked'
$$;

CREATE OR REPLACE FUNCTION txbox.trace(message_id text)
RETURNS TABLE (kind text, name text, state text, topic text, at timestamptz, parked_as text,
               parked_number bigint, due_at timestamptz, reason text, error text)
LANGUAGE sql STABLE AS $$
    SELECT kind, name, state, topic, at, parked_as, parked_number, due_at, reason, error
    FROM txbox.trace_steps(ARRAY[message_id]) ORDER BY 1 DESC, 2, 5
$$;
