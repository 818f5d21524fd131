-- Makes `seq` the order of commits, for each topic and key.
--
-- A writer may publish and only then wait for its row's lock, as ORMs do, so a transaction with a
-- later number can commit first. The one that was overtaken draws new numbers as it commits, when
-- it holds all its locks. Nobody else has seen the old ones, so readers need know nothing of this.
--
-- Most transactions learn that they were not overtaken without reading a table:
--   * publish() notes txbox.collisions, and tries for an advisory lock on a hash of the key. It
--     never waits, and there are 256 hashes, so it can neither deadlock nor fill the lock table.
--   * A writer that did not get the lock always checks, and adds to the count before it commits.
--   * A writer that got it can be overtaken only by one of those. If the count is unchanged, it
--     was not.

-- Whether a message of this transaction, from `first` on, may have a committed one of its topic and
-- key after it. It says yes if it cannot see, or if looking would cost more than renumbering.
CREATE OR REPLACE FUNCTION txbox.is_overtaken(first bigint, newest bigint) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    own xid8 := pg_current_xact_id();
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RETURN true;
    END IF;
    IF newest - first > 100 THEN
        IF newest - first > 50 * (SELECT count(*) FROM txbox.outbox WHERE xid = own) THEN
            RETURN true;
        END IF;
    END IF;
    RETURN EXISTS (SELECT FROM txbox.outbox WHERE seq BETWEEN first AND newest AND key IS NOT NULL
                   GROUP BY key COLLATE "C", topic COLLATE "C"
                   HAVING min(seq) FILTER (WHERE xid = own) < max(seq) FILTER (WHERE xid <> own));
END $$;

-- The time moves with the number, since retention and repairs take them to be in the same order.
-- The row is found by its address: any scan would make serializable writers fail each other.
CREATE OR REPLACE FUNCTION txbox.renumber(in_segment smallint, address tid) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET enable_tidscan = on SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    UPDATE txbox.outbox SET seq = nextval('txbox.outbox_seq'), published_at = clock_timestamp()
    WHERE segment = in_segment AND ctid = address;
END $$;

-- What this transaction has decided: the last number that may stay, or 0 if all must move.
CREATE OR REPLACE FUNCTION txbox.in_order_through() RETURNS bigint
LANGUAGE sql STABLE
RETURN nullif(current_setting('txbox.in_order_through', true), '')::bigint;

-- Settles a message that may stay by that decision, at a fraction of the cost of the next function.
CREATE OR REPLACE FUNCTION txbox.settle_as_decided(seq bigint, has_collided boolean) RETURNS boolean
LANGUAGE sql
RETURN CASE WHEN (seq <= txbox.in_order_through()) IS NOT TRUE THEN false
            WHEN has_collided THEN nextval('txbox.collisions') IS NOT NULL
            ELSE true END;

-- Runs for messages in doubt, in the order of publishing. The first decides for the rest.
CREATE OR REPLACE FUNCTION txbox.settle_order(seq bigint, xid xid8, segment smallint, address tid,
                                              has_collided boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    through bigint := txbox.in_order_through();
BEGIN
    -- A row that is being restored, or a transaction that can no longer write.
    IF xid <> pg_current_xact_id() OR current_setting('transaction_read_only') = 'on' THEN
        RETURN;
    END IF;
    IF through IS DISTINCT FROM 0 THEN
        through := pg_sequence_last_value('txbox.outbox_seq');
        IF through > seq AND txbox.is_overtaken(seq, through) THEN
            through := 0;
        END IF;
        through := set_config('txbox.in_order_through', through::text, true);
    END IF;
    IF through = 0 THEN
        PERFORM txbox.renumber(segment, address);
    END IF;
    -- After a move, this also puts the transaction's own later messages in doubt.
    IF through = 0 OR has_collided THEN
        through := nextval('txbox.collisions');
    END IF;
END $$;

-- Setting search_path would slow every writer, so every name in it must have its schema.
CREATE OR REPLACE FUNCTION txbox.order_by_commit() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    IF NEW.collisions OPERATOR(pg_catalog.=) pg_catalog.pg_sequence_last_value('txbox.collisions') THEN
        RETURN NULL;
    END IF;
    IF txbox.settle_as_decided(NEW.seq, NEW.collisions IS NULL) THEN
        RETURN NULL;
    END IF;
    PERFORM txbox.settle_order(NEW.seq, NEW.xid, NEW.segment, NEW.ctid, NEW.collisions IS NULL);
    RETURN NULL;
END $$;
REVOKE EXECUTE ON FUNCTION txbox.order_by_commit FROM PUBLIC;

-- A constraint trigger has no OR REPLACE.
DO $$
BEGIN
    CREATE CONSTRAINT TRIGGER order_by_commit AFTER INSERT ON txbox.outbox
    DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION txbox.order_by_commit();
EXCEPTION WHEN duplicate_object THEN
    NULL;
END $$;

-- A page of the committed messages, in order. The last `seq` of one page starts the next.
CREATE OR REPLACE FUNCTION txbox.kept_messages(after_seq bigint, max_rows int)
RETURNS SETOF txbox.outbox
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
SET jit = off SET plan_cache_mode = force_generic_plan SET max_parallel_workers_per_gather = 0 AS $$
BEGIN
    RETURN QUERY SELECT * FROM txbox.outbox WHERE seq > after_seq ORDER BY seq LIMIT max_rows;
END $$;
