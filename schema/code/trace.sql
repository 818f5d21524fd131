-- Where a message is. The outbox has no index on `id`, which would slow every writer, so a search
-- by id reads all that is kept.

-- Each kept message, once for each route that takes it.
-- `state` is pending, published, parked, purged or unrouted; `parked_as` is the parking state.
CREATE OR REPLACE VIEW txbox.messages AS
SELECT message.id, message.topic, message.key, message.type, message.seq, message.published_at,
       message.deliver_at, route.name AS route,
       CASE WHEN route.id IS NULL THEN 'unrouted'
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

-- Each topic and id that a consumer still remembers. `state` is applied, parked or purged.
-- Search it by `claim_id = txbox.claim_id('the id')`, which has an index for each consumer.
CREATE OR REPLACE VIEW txbox.consumed AS
SELECT txbox.readable(claim.id) AS id, claim.id AS claim_id, owner.name AS consumer,
       CASE WHEN parked.number IS NOT NULL THEN 'parked'
            WHEN purged THEN 'purged' ELSE 'applied' END AS state,
       parked.state AS parked_as, parked.number AS parked_number, degraded, claimed_at,
       txbox.readable(its.topic) AS topic
FROM txbox.claim
JOIN txbox.claim_scope its ON its.id = claim.scope
JOIN txbox.owner ON owner.id = its.owner
LEFT JOIN LATERAL (
    -- A conflict is another payload under the same id, and says nothing of this one.
    SELECT number, state FROM txbox.parked
    WHERE owner = its.owner AND reason IS DISTINCT FROM 'conflict'
      AND (txbox.claim_id(topic) = its.topic OR its.topic IS NULL)
      AND (id = claim.id OR (length(id) >= 256 AND txbox.claim_id(id) = claim.id))
    LIMIT 1) parked ON true;

-- All that is known of one id: a row for each route and each consumer that has met it.
CREATE OR REPLACE FUNCTION txbox.trace(message_id text)
RETURNS TABLE (kind text, name text, state text, topic text, at timestamptz, parked_as text,
               parked_number bigint, due_at timestamptz, reason text, error text)
LANGUAGE sql STABLE SET jit = off AS $$
    SELECT 'route', route, state, topic, published_at, NULL, NULL::bigint, NULL::timestamptz, NULL, NULL
    FROM txbox.messages WHERE id = message_id AND state <> 'parked'
    UNION ALL
    SELECT kind, name, 'parked', txbox.readable(topic), coalesce(failed_at, parked_at), state, number,
           CASE WHEN state <> 'blocked' THEN due_at END, reason, error
    FROM txbox.parked JOIN txbox.owner ON owner.id = parked.owner
    WHERE parked.id = convert_to(message_id, 'UTF8')
    UNION ALL
    SELECT kind, name, state, topic, claimed_at, NULL, NULL, NULL,
           CASE WHEN degraded THEN 'degraded' END, NULL
    FROM txbox.owner, LATERAL (
        SELECT * FROM txbox.consumed
        WHERE consumer = owner.name AND claim_id = txbox.claim_id(convert_to(message_id, 'UTF8'))
        OFFSET 0) claim
    WHERE kind = 'consumer' AND state <> 'parked'
    ORDER BY 1 DESC, 2, 5
$$;
