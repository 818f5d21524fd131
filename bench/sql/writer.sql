-- What every outbox is filled with. The files beside this one define put() for each kind.

CREATE SEQUENCE counter MINVALUE 0;
CREATE TABLE orders (id int PRIMARY KEY, version bigint NOT NULL DEFAULT 0) WITH (fillfactor = 50);
INSERT INTO orders SELECT generate_series(1, 1000);

-- Random hex, which TOAST cannot shrink.
CREATE FUNCTION noise(size int) RETURNS text LANGUAGE sql
RETURN (SELECT left(string_agg(md5(n::text), ''), size) FROM generate_series(0, size / 32) n);

-- See tool/tool.h for the layout.
CREATE FUNCTION payload(n bigint, filler text) RETURNS text LANGUAGE sql
RETURN lpad(n::text, 12, '0') || (date_part('epoch', clock_timestamp()) * 1e6)::bigint::text || filler;

CREATE FUNCTION put_next(count int, keys int, filler text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    n bigint;
BEGIN
    FOR i IN 1 .. count LOOP
        n := nextval('counter');
        PERFORM put(n % keys, payload(n, filler));
    END LOOP;
END $$;

-- A backlog, in transactions of ten messages.
CREATE PROCEDURE fill(count int, keys int, size int) LANGUAGE plpgsql AS $$
DECLARE
    filler text := noise(size - 28);
BEGIN
    FOR done IN 0 .. count - 1 BY 10 LOOP
        PERFORM put_next(least(count - done, 10), keys, filler);
        COMMIT;
    END LOOP;
END $$;
