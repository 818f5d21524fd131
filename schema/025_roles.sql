-- Least privilege: what a writer, a relay, a consumer and an operator may each do.
--
-- Privileges go straight to the user's own roles, because making group roles would need CREATEROLE.
-- A migration that adds a table, a view, a sequence or a SECURITY DEFINER function adds its row to
-- txbox.access, and the roles get it as that migration is recorded.

CREATE TABLE txbox.access (
    object name PRIMARY KEY,
    -- r SELECT, a INSERT, w UPDATE, d DELETE, U USAGE, X EXECUTE, as psql shows them.
    writer text NOT NULL,
    relay text NOT NULL,
    consumer text NOT NULL,
    operator text NOT NULL
);

INSERT INTO txbox.access VALUES
--   object               writer relay   consumer operator
    ('migration',          '',   'r',    'r',     'r'),
    ('access',             '',   '',     '',      'r'),
    ('duty_privileges',    '',   'r',    'r',     'r'),
    ('grantee',            '',   '',     '',      'r'),
    ('grant',              '',   '',     '',      ''),
    ('revoke',             '',   '',     '',      ''),
    ('apply_grants',       '',   '',     '',      ''),

    ('publish',            'X',  '',     'X',     ''),
    ('command_begin',      'X',  '',     '',      ''),
    ('command_finish',     'X',  '',     '',      ''),
    ('command_release',    'X',  '',     '',      ''),
    ('command',            '',   '',     '',      ''),

    ('outbox',             '',   'r',    '',      'r'),
    ('outbox_seq',         '',   '',     '',      'r'),
    ('outbox_head',        '',   'r',    '',      'r'),
    ('flush_mark',         '',   'w',    '',      ''),
    ('route',              '',   'r',    '',      'rawd'),
    ('past_filter',        '',   'r',    '',      'rawd'),
    ('position',           '',   'rw',   '',      'raw'),
    ('lease',              '',   'rw',   '',      'raw'),
    ('term',               '',   'rad',  '',      'rd'),
    ('segment',            '',   'r',    '',      'rw'),
    ('routes',             '',   'r',    '',      'r'),
    ('segments',           '',   '',     '',      'r'),
    ('segment_locks',      '',   '',     '',      'r'),
    ('space',              '',   'r',    '',      'r'),
    ('purged_row',         '',   '',     '',      'rd'),
    ('messages',           '',   '',     '',      'r'),
    ('consumed',           '',   '',     '',      'r'),
    ('note_purged_row',    '',   '',     '',      ''),
    ('require_own_broker', '',   'X',    '',      ''),
    ('recover_positions',  '',   'X',    '',      'X'),
    ('reclaim',            '',   'X',    '',      ''),
    ('reclaim_segment',    '',   '',     '',      ''),
    ('repair_sequences',   '',   '',     '',      ''),

    ('owner',              '',   'r',    'ra',    'ra'),
    ('parked',             '',   'rawd', 'rawd',  'rawd'),
    ('parked_number',      '',   'U',    'U',     'U'),
    ('held_key',           '',   'rawd', 'rawd',  'rawd'),

    ('consumer',           '',   'r',    'raw',   'r'),
    ('claim',              '',   '',     'rawd',  'raw'),
    ('mark',               '',   '',     'rawd',  'r'),
    ('call',               '',   '',     'rawd',  'r'),
    ('bucket',             '',   '',     'rawd',  'r'),

    ('instance',           '',   'rawd', 'rawd',  'r'),
    ('instances',          '',   'r',    'r',     'r'),
    ('instance_metrics',   '',   '',     '',      'r'),
    ('throughput',         '',   '',     '',      'r'),
    ('settings_version',   '',   'r',    'r',     'ra'),

    ('dead_letter',        '',   'r',    'r',     'r'),
    ('queued_letter',      '',   '',     '',      'r'),
    ('audit',              '',   '',     '',      'raw'),
    ('replay',             '',   '',     '',      'raw'),
    ('replay_batch',       '',   '',     '',      'rawd');

CREATE VIEW txbox.duty_privileges AS
SELECT duty, object, privilege
FROM txbox.access, json_each_text(to_json(access)) cell (duty, letters),
     (VALUES ('r', 'SELECT'), ('a', 'INSERT'), ('w', 'UPDATE'), ('d', 'DELETE'),
             ('U', 'USAGE'), ('X', 'EXECUTE')) spelling (letter, privilege)
WHERE duty <> 'object' AND strpos(letters, letter) > 0;

CREATE TABLE txbox.grantee (
    role name,
    duty text CHECK (duty IN ('writer', 'relay', 'consumer', 'operator')),
    PRIMARY KEY (role, duty)
);

CREATE FUNCTION txbox.apply_grants(role_name name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        WITH allowed AS (
            SELECT DISTINCT object, privilege
            FROM txbox.grantee JOIN txbox.duty_privileges USING (duty) WHERE role = role_name)
        SELECT format('GRANT %s ON %s txbox.%I TO %I', privilege,
                      CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, relname, role_name)
        FROM pg_class JOIN allowed ON object = relname
        WHERE relnamespace = 'txbox'::regnamespace AND privilege <> 'EXECUTE'
        UNION ALL
        -- The other functions have only their caller's rights. PUBLIC may run them, unless this
        -- database's default privileges say otherwise.
        SELECT format('GRANT EXECUTE ON FUNCTION %s TO %I', oid::regprocedure, role_name)
        FROM pg_proc
        WHERE pronamespace = 'txbox'::regnamespace
          AND (proname IN (SELECT object FROM allowed WHERE privilege = 'EXECUTE')
               OR NOT prosecdef AND proname NOT IN (SELECT object FROM txbox.access)
                  AND NOT has_function_privilege('public', oid, 'EXECUTE'))
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

CREATE FUNCTION txbox.check_grantee(role_name name, duty text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF (duty IN ('writer', 'relay', 'consumer', 'operator')) IS NOT TRUE THEN
        PERFORM txbox.refuse('a role is granted as writer, relay, consumer or operator');
    ELSIF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = role_name) THEN
        PERFORM txbox.refuse(format('there is no role %s', to_json(role_name)),
                             format('An administrator makes one with: CREATE ROLE %I LOGIN',
                                    coalesce(role_name, 'name')));
    END IF;
END $$;

-- As the schema's owner: SELECT txbox.grant('shop', 'writer'). A role can have several duties.
CREATE FUNCTION txbox.grant(role name, duty text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    -- Also makes callers take turns: two that change one object's privileges at once would fail.
    LOCK txbox.grantee IN EXCLUSIVE MODE;
    PERFORM txbox.check_grantee(role, duty);
    INSERT INTO txbox.grantee VALUES (role, duty) ON CONFLICT DO NOTHING;
    EXECUTE format('GRANT USAGE ON SCHEMA txbox TO %I', role);
    -- A GRANT that is not this role's to give only warns.
    IF NOT has_schema_privilege(role, 'txbox', 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format(
            'another role owns the schema itself, and must first run: GRANT USAGE ON SCHEMA txbox TO %I',
            role);
    END IF;
    PERFORM txbox.apply_grants(role);
END $$;

-- Leaves the role with the privileges of its other duties, and no others.
CREATE FUNCTION txbox.revoke(role name, duty text) RETURNS void
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    kind text;
BEGIN
    LOCK txbox.grantee IN EXCLUSIVE MODE;
    PERFORM txbox.check_grantee(role, duty);
    IF role = (SELECT tableowner FROM pg_tables WHERE schemaname = 'txbox' AND tablename = 'grantee')
    THEN
        PERFORM txbox.refuse(format('role %s owns the txbox schema', to_json(role)));
    END IF;
    DELETE FROM txbox.grantee g WHERE g.role = role AND g.duty = duty;
    FOREACH kind IN ARRAY '{TABLES, SEQUENCES, FUNCTIONS}'::text[] LOOP
        EXECUTE format('REVOKE ALL ON ALL %s IN SCHEMA txbox FROM %I', kind, role);
    END LOOP;
    IF EXISTS (SELECT FROM txbox.grantee g WHERE g.role = role) THEN
        PERFORM txbox.apply_grants(role);
    ELSE
        EXECUTE format('REVOKE ALL ON SCHEMA txbox FROM %I', role);
    END IF;
END $$;

REVOKE ALL ON FUNCTION txbox.grant, txbox.revoke, txbox.apply_grants FROM PUBLIC;

-- A role that has lost the schema was dropped or shut out by hand, and is forgotten.
CREATE FUNCTION txbox.grant_after_migration() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM txbox.grantee
    WHERE role NOT IN (SELECT rolname FROM pg_roles WHERE has_schema_privilege(oid, 'txbox', 'USAGE'));
    PERFORM txbox.apply_grants(role) FROM (SELECT DISTINCT role FROM txbox.grantee) granted;
    RETURN NULL;
END $$;

CREATE TRIGGER grant_after_migration AFTER INSERT ON txbox.migration
EXECUTE FUNCTION txbox.grant_after_migration();
