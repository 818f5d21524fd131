-- After a dump is restored, the outbox's transaction ids and the saved snapshots belong to another
-- cluster. Until that is put right, nothing may be read, saved or truncated.

CREATE OR REPLACE FUNCTION txbox.outbox_moved() RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM txbox.position
                   WHERE NOT xmin = saved_by::xid
                      OR cluster <> (SELECT system_identifier FROM pg_control_system()))
$$;

CREATE OR REPLACE FUNCTION txbox.last_outbox_seq() RETURNS bigint
LANGUAGE sql
RETURN coalesce(pg_sequence_last_value('txbox.outbox_seq'), 0);

-- Raises an error if the tables are still being loaded, or the sequence was left behind.
CREATE OR REPLACE FUNCTION txbox.check_restore() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    saved record;
BEGIN
    -- A restore builds a table's indexes after it has loaded the table.
    IF (SELECT count(*) FROM pg_index
        WHERE indisvalid AND indexrelid IN (
            SELECT to_regclass('txbox.' || name)
            FROM unnest('{outbox_by_xid, outbox_by_seq, parked_by_seq, held_key_pkey, position_pkey,
                          past_filter_pkey, route_pkey}'::text[]) name)) < 7 THEN
        RAISE 'the txbox schema lacks some of its indexes, as it does while a restore is under way';
    END IF;

    SELECT max(high) AS high, max(saved_at) AS at INTO saved FROM txbox.position;
    IF greatest(saved.high, (SELECT max(seq) FROM txbox.outbox)) > txbox.last_outbox_seq()
       OR EXISTS (SELECT FROM txbox.outbox WHERE seq <= saved.high AND published_at > saved.at)
       OR EXISTS (SELECT FROM txbox.outbox GROUP BY seq HAVING count(*) > 1) THEN
        RAISE 'the outbox was copied here without its sequence, so the order of messages is in doubt'
            USING HINT = 'As the schema''s owner, run: SELECT txbox.repair_sequences()';
    END IF;
END $$;

-- Restates every position in this cluster's terms, if the outbox has moved. Writers go on.
CREATE OR REPLACE FUNCTION txbox.recover_positions() RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT txbox.outbox_moved() THEN
        RETURN false;
    END IF;
    LOCK txbox.segment, txbox.position IN EXCLUSIVE MODE;
    IF NOT txbox.outbox_moved() THEN
        RETURN false;
    END IF;
    PERFORM txbox.check_restore();

    -- One statement, so that all changes see exactly the rows of the new snapshot.
    WITH from_the_future AS (
        UPDATE txbox.outbox SET xid = '2'  -- older than any snapshot
        WHERE NOT pg_visible_in_snapshot(xid, (SELECT pg_current_snapshot()))
    ), of_removed_routes AS (
        UPDATE txbox.past_filter
        SET seen = NULL,
            through_seq = least(through_seq, (
                SELECT min(seq) - 1 FROM txbox.outbox
                WHERE NOT pg_visible_in_snapshot(xid, seen)
                  AND txbox.filter_takes(includes, excludes, topic)))
        WHERE seen IS NOT NULL)
    UPDATE txbox.position saved
    SET last = least(high, (SELECT min(seq) - 1 FROM txbox.outbox
                            WHERE NOT txbox.has_passed(saved, xid, seq))),
        prev = DEFAULT, cur = pg_current_snapshot(),
        saved_by = DEFAULT, cluster = DEFAULT, saved_at = DEFAULT;
    DELETE FROM txbox.term;
    DELETE FROM txbox.rewind;
    RETURN true;
END $$;
REVOKE EXECUTE ON FUNCTION txbox.recover_positions FROM PUBLIC;

-- For a copy made by logical replication, which leaves sequences behind. Moves them all on, and
-- renumbers by time the messages that no route has read. Blocks writers while it runs.
CREATE OR REPLACE FUNCTION txbox.repair_sequences() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    saved record;
    top bigint;
    renumbered bigint;
BEGIN
    LOCK txbox.segment, txbox.position, txbox.outbox IN EXCLUSIVE MODE;
    PERFORM txbox.advance_sequence(sequence)
    FROM (SELECT DISTINCT sequence FROM txbox.sequence_columns() ORDER BY 1) counters;
    IF NOT txbox.outbox_moved() THEN
        RETURN;
    END IF;
    SELECT max(high) AS high, max(saved_at) AS at INTO saved FROM txbox.position;
    top := txbox.last_outbox_seq();

    UPDATE txbox.outbox SET seq = top + unread.rank
    FROM (SELECT segment, ctid AS address, row_number() OVER (ORDER BY published_at, seq) AS rank
          FROM txbox.outbox WHERE seq > saved.high OR published_at > saved.at) unread
    WHERE outbox.segment = unread.segment AND outbox.ctid = unread.address;
    GET DIAGNOSTICS renumbered = ROW_COUNT;
    PERFORM setval('txbox.outbox_seq', top + renumbered + 1);
END $$;
REVOKE EXECUTE ON FUNCTION txbox.repair_sequences FROM PUBLIC;
