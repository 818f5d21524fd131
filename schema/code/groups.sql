-- The transaction in which a consumer runs a group of messages.

-- A group's deadline is written in a shared advisory lock, where other instances can read it: these
-- bits, plus the seconds since the Unix epoch.
CREATE OR REPLACE FUNCTION txbox.deadline_lock_base() RETURNS bigint
LANGUAGE sql IMMUTABLE RETURN x'7478620000000000'::bigint;

-- Returns the key of the transaction's deadline lock.
CREATE OR REPLACE FUNCTION txbox.begin_group(
    program_version int, allowed_ms bigint, lock_timeout_ms text) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    deadline bigint := txbox.deadline_lock_base()
                       + ceil(date_part('epoch', now()) + allowed_ms / 1000.0::float8)::bigint;
BEGIN
    PERFORM txbox.require_schema(program_version);
    PERFORM pg_advisory_xact_lock_shared(deadline), set_config('lock_timeout', lock_timeout_ms, true);
    RETURN deadline;
END $$;

-- This role's backends that are inside a group.
CREATE OR REPLACE FUNCTION txbox.group_backends()
RETURNS TABLE (pid int, deadline bigint, is_working boolean, is_committed boolean)
LANGUAGE sql AS $$
    SELECT pid, key,
           state = 'active' AND coalesce(wait_event_type, '') NOT IN ('Client', 'Lock')
               AND coalesce(wait_event, '') !~* '^(WAL|SyncRep)',
           wait_event IS NOT DISTINCT FROM 'SyncRep'
    FROM (SELECT pid, classid::bigint << 32 | objid::bigint AS key FROM pg_locks
          WHERE locktype = 'advisory' AND mode = 'ShareLock' AND objsubid = 1 AND granted) held
    JOIN pg_stat_activity USING (pid)
    WHERE key >> 34 = txbox.deadline_lock_base() >> 34
      AND usename = session_user AND datname = current_database()
$$;

-- Ends the backend of a group that its client has given up on. True if it was busy with a
-- statement of its own, rather than waiting for a lock, a disk or the network.
--
-- Here and below, a commit that waits for a standby is left alone. Ending it would show a claim
-- that a failover could still undo.
CREATE OR REPLACE FUNCTION txbox.end_group_backend(
    backend int, deadline_lock bigint) RETURNS boolean
LANGUAGE sql AS $$
    SELECT CASE WHEN NOT is_committed THEN pg_terminate_backend(pid) AND is_working END
    FROM txbox.group_backends() WHERE pid = backend AND deadline = deadline_lock
$$;

-- Ends the backends of frozen processes, which would keep their locks for good. Returns how many.
CREATE OR REPLACE FUNCTION txbox.end_overdue_backends() RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_stat_activity
                   WHERE xact_start < now() - interval '2 s' AND datname = current_database()) THEN
        RETURN 0;
    END IF;
    RETURN (SELECT count(*) FILTER (WHERE pg_terminate_backend(pid)) FROM txbox.group_backends()
            WHERE deadline < txbox.deadline_lock_base() + date_part('epoch', now())::bigint
              AND NOT is_committed);
END $$;

-- The rows that are due, or will be within `soon_ms`, after a given one.
CREATE OR REPLACE FUNCTION txbox.due_parked(
    owner_id int, after_due_at_us bigint, after_number bigint, soon_ms int, max_rows int)
RETURNS TABLE (number bigint, due_at timestamptz, wait_ms bigint, key_hash bigint, topic bytea,
               type bytea)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT p.number, p.due_at,
           ceil(extract(epoch FROM greatest(p.due_at, now()) - now()) * 1000)::bigint,
           p.key_hash, p.topic, substr(p.type, 1, 4096)
    FROM txbox.parked p
    WHERE p.owner = owner_id AND p.due_at <= now() + soon_ms * interval '1 ms'
      AND (p.due_at, p.number)
          > ('epoch'::timestamptz + after_due_at_us * interval '1 us', after_number)
    ORDER BY p.due_at, p.number LIMIT max_rows;
END $$;

-- The first row of each of these keys that is held.
CREATE OR REPLACE FUNCTION txbox.line_fronts(owner_id int, key_hashes bigint[]) RETURNS SETOF bigint
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT head.number FROM unnest(key_hashes) hash,
    LATERAL (SELECT front FROM txbox.held_key WHERE owner = owner_id AND key_hash = hash LIMIT 1) held,
    LATERAL (SELECT number FROM txbox.parked
             WHERE owner = owner_id AND key_hash = hash AND place >= held.front
             ORDER BY place LIMIT 1) head;
END $$;

-- Locks parked rows that were read earlier, and returns those that have not failed again since and
-- are next: due at the front of their line, or waiting right behind another of these rows.
-- It skips what another instance has locked.
CREATE OR REPLACE FUNCTION txbox.lock_next_parked(owner_id int, numbers bigint[], failed_ats_us bigint[])
RETURNS SETOF bigint
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    lines bigint[] := ARRAY(
        SELECT held.key_hash
        FROM (SELECT DISTINCT key_hash FROM txbox.parked
              WHERE number = ANY (numbers) AND place + 0 IS NOT NULL) wanted,
        LATERAL (SELECT key_hash FROM txbox.held_key
                 WHERE owner = owner_id AND key_hash = wanted.key_hash FOR UPDATE SKIP LOCKED) held);
BEGIN
    RETURN QUERY
    SELECT found.number
    FROM unnest(numbers, failed_ats_us) WITH ORDINALITY wanted (number, failed_at_us, n),
    LATERAL (SELECT number, key_hash, place, state, due_at, failed_at FROM txbox.parked
             WHERE number = wanted.number AND (place IS NULL OR key_hash = ANY (lines))
             FOR UPDATE SKIP LOCKED) found
    LEFT JOIN LATERAL (
        SELECT number FROM txbox.parked
        WHERE owner = owner_id AND key_hash = found.key_hash AND place < found.place
          AND place >= (SELECT front FROM txbox.held_key
                        WHERE owner = owner_id AND key_hash = found.key_hash)
        ORDER BY place DESC LIMIT 1) ahead ON true
    WHERE coalesce(found.failed_at, 'epoch') = 'epoch'::timestamptz + wanted.failed_at_us * interval '1 us'
      AND CASE WHEN ahead.number IS NULL THEN found.due_at <= clock_timestamp()
               ELSE found.state = 'waiting' AND ahead.number = ANY (numbers) END
    ORDER BY wanted.n;
END $$;

-- Whether a statement could change a setting without saying so. The mere look of it is enough.
-- What a routine calls need not be followed, as every routine is read.
CREATE OR REPLACE FUNCTION txbox.hides_settings() RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- All that can stand right before a statement in SQL or PL/pgSQL.
    statement_start CONSTANT text := E'(^|;|[*]/|--[^\n\r]*|\\m(begin|then|else|loop))\\s*';
    may_set CONSTANT text := statement_start || E'(set|reset|do|load|discard)\\M'
                             || E'|set_config|pg_settings|\\mexecute\\M|u&"';
    calls_set_config CONSTANT text :=
        format('%%:funcid %s %%', 'pg_catalog.set_config'::regproc::oid);
BEGIN
    -- Objects from 16384 on are not PostgreSQL's own.
    RETURN EXISTS (
        SELECT FROM pg_catalog.pg_proc routine
        JOIN pg_catalog.pg_language language ON language.oid = prolang
        WHERE routine.oid >= 16384 AND pronamespace <> 'txbox'::regnamespace
          AND CASE WHEN lanname IN ('sql', 'plpgsql')
                   THEN prosrc COLLATE "C" ~* may_set
                        OR concat(prosqlbody, proargdefaults) LIKE calls_set_config
                   WHEN lanname IN ('internal', 'c')
                   THEN provolatile = 'v' AND coalesce(probin, '') !~ '(^|/)(pgcrypto|uuid-ossp)$'
                   ELSE true END)
    OR EXISTS (
        SELECT FROM (SELECT ev_action::text FROM pg_catalog.pg_rewrite WHERE oid >= 16384
                     UNION ALL SELECT concat(polqual, polwithcheck) FROM pg_catalog.pg_policy
                     UNION ALL SELECT tgqual::text FROM pg_catalog.pg_trigger
                     UNION ALL SELECT adbin::text FROM pg_catalog.pg_attrdef
                     UNION ALL SELECT conbin::text FROM pg_catalog.pg_constraint) tree (nodes)
        WHERE nodes LIKE calls_set_config);
END $$;

-- A statement can reach txbox.publish() only if it has one of these words in it, which are the names
-- of routines. NULL if any statement might, as through a trigger, or if there are many.
CREATE OR REPLACE FUNCTION txbox.publishing_words() RETURNS text
LANGUAGE plpgsql STABLE SET jit = off AS $$
BEGIN
    RETURN (
        WITH RECURSIVE publisher (id, name) AS (
            SELECT oid, proname::text COLLATE "C" FROM pg_catalog.pg_proc
            WHERE proname = 'publish' AND pronamespace = 'txbox'::regnamespace
            UNION
            SELECT caller.oid, proname::text FROM publisher, pg_catalog.pg_proc caller
            WHERE caller.oid >= 16384 AND pronamespace <> 'txbox'::regnamespace
              AND (strpos(lower(prosrc COLLATE "C"), lower(publisher.name)) > 0
                   OR (publisher.name <> 'publish' AND prosrc COLLATE "C" ~* E'\\mexecute\\M')
                   OR caller.oid IN (
                       SELECT objid FROM pg_catalog.pg_depend
                       WHERE (refclassid, refobjid) = ('pg_catalog.pg_proc'::regclass, publisher.id))))
        SELECT string_agg(DISTINCT name, ' ') FROM publisher
        HAVING count(DISTINCT name) <= 16 AND bool_and(name ~ '^[a-zA-Z0-9_]+$')
           AND NOT bool_or(EXISTS (
               SELECT FROM pg_catalog.pg_depend
               WHERE (refclassid, refobjid) = ('pg_catalog.pg_proc'::regclass, publisher.id)
                 AND classid <> refclassid)));
END $$;

-- Changes when a routine, a view or a policy does.
CREATE OR REPLACE FUNCTION txbox.code_version() RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT coalesce(sum(hashtext(writer::text)), 0)
            FROM (SELECT xmin FROM pg_catalog.pg_proc
                  WHERE oid >= 16384 AND pronamespace <> 'txbox'::regnamespace
                  UNION ALL SELECT xmin FROM pg_catalog.pg_rewrite WHERE oid >= 16384
                  UNION ALL SELECT xmin FROM pg_catalog.pg_policy) code (writer));
END $$;

-- What has to be undone between two messages in this database.
CREATE OR REPLACE FUNCTION txbox.survey(OUT hides_settings boolean, OUT defers boolean,
                                        OUT immediate_constraints text, OUT newest_trigger bigint,
                                        OUT code_version bigint)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    hides_settings := txbox.hides_settings();
    code_version := txbox.code_version();
    SELECT count(*) > 0,
           string_agg(DISTINCT format('%s.%I', connamespace::regnamespace, conname), ', ')
               FILTER (WHERE NOT condeferred AND has_schema_privilege(connamespace, 'USAGE'))
    INTO defers, immediate_constraints
    FROM pg_catalog.pg_constraint
    WHERE condeferrable AND connamespace <> 'txbox'::regnamespace
      AND NOT pg_is_other_temp_schema(connamespace) AND connamespace <> pg_my_temp_schema();
    newest_trigger := (SELECT max(oid) FROM pg_catalog.pg_trigger);
END $$;

-- Follows a group's last message. Fails if several messages may have seen each other's state.
-- A check is skipped if its argument is NULL.
CREATE OR REPLACE FUNCTION txbox.end_group(
    is_shared boolean, assumed_code_version bigint, assumed_newest_trigger bigint,
    lock_timeout_ms text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF pg_my_temp_schema() <> 0 THEN
        IF is_shared AND EXISTS (SELECT FROM pg_catalog.pg_depend
                                 WHERE refclassid = 'pg_catalog.pg_namespace'::regclass
                                   AND refobjid = pg_my_temp_schema()) THEN
            RAISE 'a temporary object was shared' USING ERRCODE = 'TXG01';
        END IF;
        DISCARD TEMP;
    END IF;
    IF is_shared THEN
        IF (assumed_code_version IS NOT NULL AND assumed_code_version <> txbox.code_version())
           OR assumed_newest_trigger <> (SELECT max(oid) FROM pg_catalog.pg_trigger)::bigint THEN
            RAISE 'the schema has changed since it was surveyed' USING ERRCODE = 'TXG02';
        END IF;
    END IF;

    -- The broker is acked after this commit, so a crash must not undo it.
    PERFORM set_config('lock_timeout', lock_timeout_ms, true),
            CASE WHEN current_setting('synchronous_commit') = 'off'
                 THEN set_config('synchronous_commit', 'on', true) END;
END $$;
