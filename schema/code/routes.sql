-- Routes: named positions in the outbox, each with a topic filter and at most one leader.

CREATE OR REPLACE FUNCTION txbox.filter_takes(
    includes text[], excludes text[], topic text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN topic LIKE ANY (includes) AND NOT topic LIKE ANY (excludes);

CREATE OR REPLACE FUNCTION txbox.past_filter_took(
    route_id int, seq bigint, topic text) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM txbox.past_filter
               WHERE route = route_id AND seq > after_seq AND seq <= through_seq
                 AND txbox.filter_takes(includes, excludes, topic));

CREATE OR REPLACE FUNCTION txbox.route_takes(
    route txbox.route, seq bigint, topic text) RETURNS boolean
LANGUAGE sql STABLE
RETURN CASE WHEN seq > route.after_seq THEN txbox.filter_takes(route.includes, route.excludes, topic)
            ELSE txbox.past_filter_took(route.id, seq, topic) END;

CREATE OR REPLACE FUNCTION txbox.has_passed(at txbox.position, xid xid8, seq bigint) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN pg_visible_in_snapshot(xid, at.prev) OR (seq <= at.last AND pg_visible_in_snapshot(xid, at.cur));

-- The filters that account for a message. With none, it is unrouted.
CREATE OR REPLACE FUNCTION txbox.filters_of(xid xid8, seq bigint, topic text) RETURNS SETOF boolean
LANGUAGE sql STABLE AS $$
    SELECT true FROM txbox.route WHERE seq > after_seq AND txbox.filter_takes(includes, excludes, topic)
    UNION ALL
    SELECT true FROM txbox.past_filter
    WHERE seq > after_seq AND seq <= through_seq AND txbox.filter_takes(includes, excludes, topic)
      AND (seen IS NULL OR pg_visible_in_snapshot(xid, seen))
$$;

-- The committed rows that a snapshot does not show. The comparisons suit only outbox_by_xid.
CREATE OR REPLACE FUNCTION txbox.outbox_since(snapshot pg_snapshot) RETURNS SETOF txbox.outbox
LANGUAGE sql STABLE AS $$
    SELECT late.* FROM pg_snapshot_xip(snapshot) writer,
    LATERAL (SELECT * FROM txbox.outbox WHERE xid >= writer AND xid <= writer
             ORDER BY xid, seq OFFSET 0) late
    UNION ALL
    (SELECT * FROM txbox.outbox WHERE xid >= pg_snapshot_xmax(snapshot) ORDER BY xid, seq OFFSET 0)
$$;

-- Takes the lease if it is free, or extends it. True if the caller now holds it.
CREATE OR REPLACE FUNCTION txbox.hold_lease(
    program_version int, route_id int, relay uuid, relay_name text, term_ms bigint,
    has_own_broker boolean, cut_off boolean, can_relieve boolean)
RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM txbox.require_schema(program_version);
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
CREATE OR REPLACE FUNCTION txbox.require_own_broker(route_id int) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE txbox.route SET own_broker = true WHERE id = route_id AND NOT own_broker
$$;
REVOKE EXECUTE ON FUNCTION txbox.require_own_broker FROM PUBLIC;
