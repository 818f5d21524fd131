-- A claim keeps a UUID as its 16 bytes instead of its text. 0.1's claims stay as they are, in their
-- own scope, because rewriting them would stop the consumers for as long as that took.

-- An index or a generated column would keep the old results, and then give wrong answers.
DO $$
DECLARE
    dependents text := (
        SELECT string_agg(pg_describe_object(classid, objid, objsubid), ', ') FROM pg_depend
        WHERE refclassid = 'pg_proc'::regclass AND refobjid = 'txbox.claim_id(bytea)'::regprocedure
          AND classid IN ('pg_class'::regclass, 'pg_attrdef'::regclass)
          AND objid <> 'txbox.parked_by_long_id'::regclass);
BEGIN
    IF dependents IS NOT NULL THEN
        RAISE 'txbox.claim_id() is changing. Drop what stores its results, and make it again afterwards: %',
              dependents;
    END IF;
END $$;

-- What topics, calls and 0.1's claims are stored under.
CREATE FUNCTION txbox.short_id(id bytea) RETURNS bytea
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN length(id) < 256 THEN id ELSE substr(id, 1, 224) || sha256(id) END;

-- Swaps a UUID in lower case for the byte 255 and its 16 bytes. It also swaps those back, so it is its
-- own inverse, and no two ids give the same result.
CREATE FUNCTION txbox.swap_uuid_form(id bytea) RETURNS bytea
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN id LIKE '________-____-____-____-____________' AND id NOT LIKE '%-%-%-%-%-%'
                 AND btrim(id, '0123456789abcdef-') = ''
            THEN E'\\xff'::bytea || decode(replace(encode(id, 'escape'), '-', ''), 'hex')
            WHEN id LIKE E'\\377________________'
            THEN decode(encode(substr(id, 2), 'hex')::uuid::text, 'escape')
            ELSE id END;

-- What a message's id is claimed under. Users' views may be bound to it, so it is replaced in place.
-- parked_by_long_id stays valid, since a long id gives what it gave before.
CREATE OR REPLACE FUNCTION txbox.claim_id(id bytea) RETURNS bytea
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN length(id) <= 36 THEN txbox.swap_uuid_form(id) ELSE txbox.short_id(id) END;

-- Straight after 0.1, no topic has a scope yet.
DO $$
DECLARE
    its_scope int;
BEGIN
    FOR its_scope IN SELECT id FROM txbox.claim_scope WHERE topic IS NOT NULL LOOP
        UPDATE txbox.claim SET id = txbox.swap_uuid_form(id)
        WHERE scope = its_scope AND id <> txbox.swap_uuid_form(id);
    END LOOP;
END $$;
