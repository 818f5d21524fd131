-- Reading the outbox by the difference of two snapshots.
--
-- A batch is the rows that `cur` shows and `prev` does not, in sequence order. The obvious cursors
-- are wrong: `seq > last` loses a row that commits late, and ordering by xid stalls behind a long
-- writer and can reverse a key.
--
-- The functions pin their plans, because the segments swing between empty and millions of rows
-- faster than their statistics follow. All expect READ COMMITTED.

-- Returns the route, if this leader's term has not ended.
CREATE OR REPLACE FUNCTION txbox.route_in_term(route_id int, term_token uuid) RETURNS txbox.route
LANGUAGE plpgsql STABLE AS $$
DECLARE
    led txbox.route;
BEGIN
    SELECT route.* INTO led FROM txbox.route JOIN txbox.term ON term.route = route.id
    WHERE route.id = route_id AND term.token = term_token AND term.xmin = term.begun_by::xid
      AND term.server_started_at = pg_postmaster_start_time();
    IF NOT FOUND THEN
        RAISE 'the route has changed hands, or the database has restarted' USING ERRCODE = 'TX001';
    END IF;
    RETURN led;
END $$;

-- Ends any earlier term, and begins one for the holder of the lease.
CREATE OR REPLACE FUNCTION txbox.begin_term(route_id int, relay uuid, OUT token text, OUT prev text,
                                            OUT cur text, OUT last bigint, OUT recovered boolean)
LANGUAGE plpgsql AS $$
BEGIN
    recovered := txbox.recover_positions();
    SELECT saved.prev, saved.cur, saved.last INTO prev, cur, last
    FROM txbox.position saved WHERE route = route_id FOR NO KEY UPDATE;
    IF NOT FOUND OR NOT EXISTS (SELECT FROM txbox.lease WHERE route = route_id AND holder = relay) THEN
        RAISE 'another relay leads the route' USING ERRCODE = 'TX001';
    END IF;
    DELETE FROM txbox.term WHERE route = route_id;
    INSERT INTO txbox.term (route) VALUES (route_id) RETURNING term.token INTO token;
END $$;

-- The first statement of each of a leader's writes. The lock stops the term from ending before the
-- commit.
CREATE OR REPLACE FUNCTION txbox.fence(route_id int, term_token uuid) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    -- Shows who holds the lock: see txbox.evict_writer().
    PERFORM pg_advisory_xact_lock_shared('txbox.position'::regclass::int, route_id);
    PERFORM FROM txbox.position WHERE route = route_id FOR NO KEY UPDATE;
    PERFORM txbox.route_in_term(route_id, term_token);
END $$;

-- A leader that froze in the middle of a write would keep its locks for ever.
CREATE OR REPLACE FUNCTION txbox.evict_writer(route_id int, relay uuid) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_terminate_backend(pid) FROM pg_locks
    WHERE locktype = 'advisory' AND classid = 'txbox.position'::regclass AND objid = route_id
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND EXISTS (SELECT FROM txbox.lease WHERE route = route_id AND holder = relay);
EXCEPTION WHEN insufficient_privilege THEN
    NULL;  -- another role's session can only be waited for
END $$;

CREATE OR REPLACE FUNCTION txbox.save_position(
    route_id int, new_prev pg_snapshot, new_cur pg_snapshot, new_last bigint, new_high bigint)
RETURNS void
LANGUAGE sql AS $$
    UPDATE txbox.position
    SET prev = new_prev, cur = new_cur, last = new_last, high = greatest(high, new_high),
        saved_by = DEFAULT, saved_at = DEFAULT
    WHERE route = route_id
$$;

-- True if every commit that can be seen is known to be as safe as a synchronous one.
CREATE OR REPLACE FUNCTION txbox.wal_is_flushed() RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN current_setting('synchronous_standby_names') = ''
           AND pg_current_wal_insert_lsn() <= pg_current_wal_flush_lsn();
EXCEPTION WHEN OTHERS THEN
    RETURN false;  -- a managed service may withhold these functions
END $$;

-- Finds the bounds of a batch; `hi` is NULL if it is empty. With no `resumed` snapshot it takes a
-- new one. `late` lists the writers that were running at `prev`: only they have rows below `lo`.
CREATE OR REPLACE FUNCTION txbox.open_batch(
    route_id int, term_token uuid, prev pg_snapshot, resumed pg_snapshot, OUT cur text,
    OUT lo bigint, OUT hi bigint, OUT late text)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
SET jit = off SET plan_cache_mode = force_generic_plan SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    snapshot pg_snapshot := coalesce(resumed, pg_current_snapshot());
    led txbox.route;
    late_hi bigint;
BEGIN
    cur := snapshot;
    IF cur = prev::text THEN
        RETURN;
    END IF;
    led := txbox.route_in_term(route_id, term_token);
    IF led.paused THEN
        cur := NULL;
        RETURN;
    END IF;

    -- "+ 0" keeps the planner from walking outbox_by_seq.
    SELECT min(seq + 0), max(seq + 0) INTO lo, hi FROM txbox.outbox
    WHERE xid >= pg_snapshot_xmax(prev) AND xid < pg_snapshot_xmax(snapshot)
      AND pg_visible_in_snapshot(xid, snapshot);
    IF pg_snapshot_xmin(prev) < pg_snapshot_xmax(prev) THEN
        SELECT array_agg(writer), max(newest.seq) INTO late, late_hi
        FROM pg_snapshot_xip(prev) writer,
        LATERAL (SELECT seq FROM txbox.outbox WHERE xid >= writer AND xid <= writer
                 ORDER BY xid DESC, seq DESC LIMIT 1) newest
        WHERE pg_visible_in_snapshot(writer, snapshot);
    END IF;
    hi := greatest(hi, late_hi);
    lo := coalesce(lo, hi + 1);

    -- A writer with synchronous_commit off shows rows that a crash would undo. Once this
    -- transaction has committed, they are on disk.
    IF hi IS NOT NULL AND NOT txbox.wal_is_flushed() THEN
        PERFORM txbox.flush_commits();
    END IF;
END $$;

-- The late writers' rows between `last` and `lo`. It is not inlined, so a batch that has none does
-- not pay for starting its scans.
CREATE OR REPLACE FUNCTION txbox.late_rows(late xid8[], last bigint, lo bigint, max_rows int)
RETURNS SETOF txbox.outbox
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT early.* FROM unnest(late) writer,
    LATERAL (SELECT * FROM txbox.outbox WHERE (xid, seq) > (writer, last) AND xid <= writer
             ORDER BY xid, seq LIMIT max_rows) early
    WHERE early.seq < lo ORDER BY early.seq LIMIT max_rows;
END $$;

-- The batch's rows after `last`, in sequence order. The caller takes at most `max_rows`. Both
-- functions take their caller's plan settings.
CREATE OR REPLACE FUNCTION txbox.batch_rows(prev pg_snapshot, cur pg_snapshot, lo bigint, hi bigint,
                                            late xid8[], last bigint, max_rows int)
RETURNS TABLE (seq bigint, published_at timestamptz, deliver_at timestamptz, topic text, id text,
               key text, type text, headers text, payload bytea, size int)
LANGUAGE sql STABLE AS $$
    SELECT seq, published_at, deliver_at, topic, id, key, type, headers, payload,
           coalesce(octet_length(payload), 0) + coalesce(octet_length(headers), 0)
               + coalesce(octet_length(key), 0)
    FROM ((SELECT seq, published_at, deliver_at, topic, id, key, type, headers::text, payload
           FROM txbox.late_rows(late, last, lo, max_rows) WHERE late IS NOT NULL AND last < lo - 1)
          UNION ALL
          (SELECT seq, published_at, deliver_at, topic, id, key, type, headers::text, payload
           FROM txbox.outbox
           WHERE seq > greatest(last, lo - 1) AND seq <= hi
             AND pg_visible_in_snapshot(xid, cur) AND NOT pg_visible_in_snapshot(xid, prev)
           ORDER BY seq)) found
$$;

-- A rewind makes one batch of all that has been committed.
CREATE OR REPLACE FUNCTION txbox.is_first_batch(prev pg_snapshot) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN pg_snapshot_xmax(prev) = '1';

-- Whether a rewind of only some topics sends a row: one of those, or one that the route has never sent.
CREATE OR REPLACE FUNCTION txbox.is_rewound(narrowed txbox.rewind, row_seq bigint, row_topic text)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF row_topic = ANY (narrowed.topics) OR row_seq > narrowed.high THEN
        RETURN true;
    END IF;
    RETURN NOT EXISTS (
        SELECT FROM txbox.outbox
        WHERE seq = row_seq AND (pg_visible_in_snapshot(xid, narrowed.prev)
                                 OR seq <= narrowed.last AND pg_visible_in_snapshot(xid, narrowed.cur)));
END $$;

-- What is the same for all of a page's rows: how many fit in `max_bytes`, and which the route takes.
--
-- Measuring a page reads it twice. If rows of `recent_size` would fit, that is skipped, and
-- `max_size` stops a row that is far over its share.
CREATE OR REPLACE FUNCTION txbox.plan_page(
    route_id int, term_token uuid, prev pg_snapshot, cur pg_snapshot, lo bigint, hi bigint,
    late xid8[], last bigint, max_rows int, max_bytes bigint, recent_size bigint,
    OUT row_count int, OUT max_size bigint, OUT led txbox.route, OUT takes_all boolean,
    OUT narrowed txbox.rewind)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    led := txbox.route_in_term(route_id, term_token);
    IF txbox.is_first_batch(prev) THEN
        SELECT * INTO narrowed FROM txbox.rewind WHERE route = route_id;
    END IF;
    takes_all := led.topics = '{*}' AND led.after_seq = 0 AND narrowed IS NULL;
    row_count := least(max_rows, CASE WHEN late IS NULL THEN hi - greatest(last, lo - 1) END);
    IF recent_size * row_count <= max_bytes THEN
        max_size := 2 * max_bytes / greatest(row_count, 1);
        RETURN;
    END IF;
    max_size := 2 ^ 31;
    -- A running total costs more than all the rest, so only a page that is too large pays for it.
    IF (SELECT sum(size) FROM (SELECT size FROM txbox.batch_rows(prev, cur, lo, hi, late, last, max_rows)
                               LIMIT row_count) page) > max_bytes THEN
        SELECT count(*) INTO row_count
        FROM (SELECT sum(size) FILTER (WHERE txbox.route_takes(led, seq, topic))
                         OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
              FROM txbox.batch_rows(prev, cur, lo, hi, late, last, max_rows) LIMIT row_count) measured
        WHERE coalesce(bytes_before, 0) < max_bytes;
    END IF;
END $$;

-- The plan settings for read_page(), until the transaction ends.
CREATE OR REPLACE FUNCTION txbox.pin_page_plans() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    SET LOCAL enable_seqscan = off;
    SET LOCAL enable_bitmapscan = off;
    SET LOCAL enable_sort = off;
    SET LOCAL jit = off;
    SET LOCAL plan_cache_mode = force_generic_plan;
    SET LOCAL max_parallel_workers_per_gather = 0;
END $$;

-- The next page of a batch. It has no settings of its own, so that it is inlined: a function's rows
-- are otherwise stored and read back, which doubles their cost. Call pin_page_plans() first.
--
-- A row for another route comes with no topic or payload, so that the work of one call is bounded.
-- A row over `max_size` comes with no id or payload: the caller stops there, and asks again.
--
-- `deliver_at` is NULL if the row may go at once. One whose time has come still may not pass those
-- that were due no later: the parked ones, and from `scheduled_from_us` those about to be parked.
-- Nor may one that is cancelled, which parking drops.
CREATE OR REPLACE FUNCTION txbox.read_page(
    route_id int, term_token uuid, prev pg_snapshot, cur pg_snapshot, lo bigint, hi bigint,
    late xid8[], last bigint, max_rows int, max_bytes bigint, recent_size bigint,
    scheduled_from_us bigint)
RETURNS TABLE (seq bigint, published_at timestamptz, deliver_at timestamptz, topic text, id text,
               key text, type text, headers text, payload bytea)
LANGUAGE sql STABLE AS $$
    WITH plan AS (SELECT * FROM txbox.plan_page(route_id, term_token, prev, cur, lo, hi, late, last,
                                                max_rows, max_bytes, recent_size))
    SELECT seq, published_at,
           CASE WHEN deliver_at IS NULL THEN NULL  -- so that most pages skip the look-up
                WHEN deliver_at >= least(
                         now(), 'epoch'::timestamptz + nullif(scheduled_from_us, 0) * interval '1 us',
                         (SELECT due_at FROM txbox.parked WHERE owner = route_id AND due_at IS NOT NULL
                          ORDER BY due_at LIMIT 1))
                     OR txbox.is_cancelled(id, published_at, deliver_at) THEN deliver_at END,
           CASE WHEN fits IS NOT NULL THEN topic END, CASE WHEN fits THEN id END,
           CASE WHEN fits THEN key END, type,
           CASE WHEN fits THEN headers END, CASE WHEN fits THEN payload END
    FROM (SELECT *, CASE WHEN (SELECT takes_all FROM plan)
                              OR txbox.route_takes((SELECT led FROM plan), seq, topic)
                                 AND ((SELECT narrowed IS NULL FROM plan)
                                      OR txbox.is_rewound((SELECT narrowed FROM plan), seq, topic))
                         THEN size <= (SELECT max_size FROM plan) END AS fits
          FROM txbox.batch_rows(prev, cur, lo, hi, late, last, max_rows)
          LIMIT (SELECT row_count FROM plan)) page
$$;

-- Opens a batch and reads its first page, which saves most messages a round trip. The first row has
-- only the bounds.
CREATE OR REPLACE FUNCTION txbox.read_batch(
    route_id int, term_token uuid, prev pg_snapshot, resumed pg_snapshot, last bigint, max_rows int,
    max_bytes bigint, recent_size bigint, scheduled_from_us bigint)
RETURNS TABLE (seq bigint, published_at timestamptz, deliver_at timestamptz, topic text, id text,
               key text, type text, headers text, payload bytea,
               cur text, lo bigint, hi bigint, late text)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET work_mem = '16MB' AS $$
DECLARE
    bounds record := txbox.open_batch(route_id, term_token, prev, resumed);
    -- A cast among read_page()'s arguments would be repeated for every row.
    snapshot pg_snapshot := bounds.cur;
    late_writers xid8[] := bounds.late;
BEGIN
    cur := bounds.cur;
    lo := bounds.lo;
    hi := bounds.hi;
    late := bounds.late;
    RETURN NEXT;
    IF hi > last THEN
        PERFORM txbox.pin_page_plans();
        RETURN QUERY
        SELECT page.*, NULL::text, NULL::bigint, NULL::bigint, NULL::text
        FROM txbox.read_page(route_id, term_token, prev, snapshot, lo, hi, late_writers,
                             last, max_rows, max_bytes, recent_size, scheduled_from_us) page;
    END IF;
END $$;
