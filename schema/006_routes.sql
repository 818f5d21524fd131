-- Routes: named positions in the outbox, each with a topic filter and at most one leader.

-- Topic patterns as LIKE patterns: those that start with "!" if `excluded`, otherwise the rest.
CREATE FUNCTION txbox.like_patterns(topics text[], excluded boolean) RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT replace(regexp_replace(ltrim(pattern, '!'), E'([%_\\\\])', E'\\\\\\1', 'g'), '*', '%')
             FROM unnest(topics) pattern WHERE starts_with(pattern, '!') = excluded);

CREATE TABLE txbox.route (
    id int PRIMARY KEY REFERENCES txbox.owner,
    name text NOT NULL,
    topics text[] NOT NULL,
    includes text[] NOT NULL GENERATED ALWAYS AS (txbox.like_patterns(topics, false)) STORED,
    excludes text[] NOT NULL GENERATED ALWAYS AS (txbox.like_patterns(topics, true)) STORED,
    after_seq bigint NOT NULL DEFAULT 0,  -- `topics` applies to later messages only
    -- Only a relay that has route.NAME.broker.url may lead it.
    own_broker boolean NOT NULL,
    paused boolean NOT NULL DEFAULT false
);

-- Settings do not tell "-" from "_".
CREATE UNIQUE INDEX route_by_name ON txbox.route (translate(name, '-', '_'));

-- A filter that applied to a stretch of the outbox. With no route, it accounts for messages that
-- an operator has let go.
CREATE TABLE txbox.past_filter (
    route int REFERENCES txbox.route ON DELETE SET NULL,
    includes text[] NOT NULL,
    excludes text[] NOT NULL,
    after_seq bigint NOT NULL,
    through_seq bigint NOT NULL,
    seen pg_snapshot,  -- at its route's removal: nobody has let go of what commits later
    number int GENERATED ALWAYS AS IDENTITY PRIMARY KEY
);

-- A route has passed the rows visible in `prev`, and those up to `last` that are visible in `cur`.
CREATE TABLE txbox.position (
    route int PRIMARY KEY REFERENCES txbox.route ON DELETE CASCADE,
    prev pg_snapshot NOT NULL DEFAULT '1:1:',
    cur pg_snapshot NOT NULL DEFAULT '1:1:',
    last bigint NOT NULL DEFAULT 0,
    high bigint NOT NULL DEFAULT 0,  -- no later row has been read
    -- A copy of this row in another cluster shows itself by these two: see txbox.outbox_moved().
    saved_by xid8 NOT NULL DEFAULT pg_current_xact_id(),
    cluster bigint NOT NULL DEFAULT (pg_control_system()).system_identifier,
    saved_at timestamptz NOT NULL DEFAULT clock_timestamp()
) WITH (fillfactor = 20);

-- Apart from the position, so that no lock on that delays a renewal.
CREATE TABLE txbox.lease (
    route int PRIMARY KEY REFERENCES txbox.route ON DELETE CASCADE,
    holder uuid,    -- new at every start of a relay
    instance text,
    expires_at timestamptz NOT NULL DEFAULT '-infinity',
    -- The holder cannot reach the broker, so a relay that can may take the lease at once.
    is_cut_off boolean NOT NULL DEFAULT false
) WITH (fillfactor = 20);

-- A term is one spell of reading by one leader, and every read and write names it. A crash or a
-- promotion reuses transaction ids, which makes a position in memory wrong; it also empties an
-- unlogged table, so the term ends even if a pooler hides the event.
CREATE UNLOGGED TABLE txbox.term (
    route int PRIMARY KEY,
    token uuid NOT NULL DEFAULT gen_random_uuid(),
    begun_by xid8 NOT NULL DEFAULT pg_current_xact_id(),
    server_started_at timestamptz NOT NULL DEFAULT pg_postmaster_start_time()
);

-- A lock on this table keeps truncation apart from changes to the routes.
CREATE TABLE txbox.segment (
    number smallint PRIMARY KEY,
    unrouted_topic text  -- of a message in it that was found to match no route
);
INSERT INTO txbox.segment (number) VALUES (0), (1), (2), (3);

CREATE FUNCTION txbox.filter_takes(includes text[], excludes text[], topic text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN topic LIKE ANY (includes) AND NOT topic LIKE ANY (excludes);

CREATE FUNCTION txbox.past_filter_took(route_id int, seq bigint, topic text) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM txbox.past_filter
               WHERE route = route_id AND seq > after_seq AND seq <= through_seq
                 AND txbox.filter_takes(includes, excludes, topic));

CREATE FUNCTION txbox.route_takes(route txbox.route, seq bigint, topic text) RETURNS boolean
LANGUAGE sql STABLE
RETURN CASE WHEN seq > route.after_seq THEN txbox.filter_takes(route.includes, route.excludes, topic)
            ELSE txbox.past_filter_took(route.id, seq, topic) END;

CREATE FUNCTION txbox.has_passed(at txbox.position, xid xid8, seq bigint) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN pg_visible_in_snapshot(xid, at.prev) OR (seq <= at.last AND pg_visible_in_snapshot(xid, at.cur));

-- The filters that account for a message. With none, it is unrouted.
CREATE FUNCTION txbox.filters_of(xid xid8, seq bigint, topic text) RETURNS SETOF boolean
LANGUAGE sql STABLE AS $$
    SELECT true FROM txbox.route WHERE seq > after_seq AND txbox.filter_takes(includes, excludes, topic)
    UNION ALL
    SELECT true FROM txbox.past_filter
    WHERE seq > after_seq AND seq <= through_seq AND txbox.filter_takes(includes, excludes, topic)
      AND (seen IS NULL OR pg_visible_in_snapshot(xid, seen))
$$;

-- The committed rows that a snapshot does not show. The comparisons suit only outbox_by_xid.
CREATE FUNCTION txbox.outbox_since(snapshot pg_snapshot) RETURNS SETOF txbox.outbox
LANGUAGE sql STABLE AS $$
    SELECT late.* FROM pg_snapshot_xip(snapshot) writer,
    LATERAL (SELECT * FROM txbox.outbox WHERE xid >= writer AND xid <= writer
             ORDER BY xid, seq OFFSET 0) late
    UNION ALL
    (SELECT * FROM txbox.outbox WHERE xid >= pg_snapshot_xmax(snapshot) ORDER BY xid, seq OFFSET 0)
$$;

-- Takes the lease if it is free, or extends it. True if the caller now holds it.
CREATE FUNCTION txbox.hold_lease(route_id int, relay uuid, relay_name text, term_ms bigint,
                                 has_own_broker boolean, cut_off boolean, can_relieve boolean)
RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE txbox.lease
    SET holder = relay, instance = relay_name, is_cut_off = cut_off,
        expires_at = clock_timestamp() + term_ms * interval '1 ms'
    WHERE route = (SELECT route FROM txbox.lease
                   WHERE route = route_id AND (holder = relay OR expires_at < clock_timestamp()
                                               OR (is_cut_off AND can_relieve))
                   FOR NO KEY UPDATE SKIP LOCKED)
      AND (has_own_broker OR NOT (SELECT own_broker FROM txbox.route WHERE id = route_id));
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    IF has_own_broker THEN
        PERFORM txbox.require_own_broker(route_id);
    END IF;
    RETURN true;
END $$;

-- Once a route has gone to a broker of its own, no relay may fall back to broker.url for it.
CREATE FUNCTION txbox.require_own_broker(route_id int) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE txbox.route SET own_broker = true WHERE id = route_id AND NOT own_broker
$$;
REVOKE EXECUTE ON FUNCTION txbox.require_own_broker FROM PUBLIC;

INSERT INTO txbox.route (id, name, topics, own_broker)
VALUES (txbox.owner_id('route', 'default'), 'default', '{*}', false);
INSERT INTO txbox.position (route) SELECT id FROM txbox.route;
INSERT INTO txbox.lease (route) SELECT id FROM txbox.route;
