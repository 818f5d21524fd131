-- The application under drill. No table has a unique key on messages: one applied twice must show.

CREATE TABLE counter (key int PRIMARY KEY, last bigint NOT NULL DEFAULT 0, audited bigint NOT NULL DEFAULT 0)
WITH (fillfactor = 10);

-- The writers' ledger, and the handler's.
CREATE TABLE written (id text, key int, number bigint, type text);
CREATE TABLE applied (place bigserial, id text, key int, number bigint, type text, attempt int);

-- A marker follows all else of its key, so its arrival shows that the key has caught up.
CREATE TABLE marker (key int, number bigint);

-- Where the handler passes on messages of the type 'forwards', and what a further consumer gets.
CREATE TABLE next_topic (name text);
CREATE TABLE followed (place bigserial, id text, type text);

-- While this has a row, the handler cannot take messages of the types 'poison' and 'fatal'.
CREATE TABLE bug ();

-- Messages whose call was in doubt, and which the handler now applies without it.
CREATE TABLE settled (id text PRIMARY KEY);

CREATE FUNCTION fail() RETURNS void LANGUAGE plpgsql AS $$ BEGIN RAISE 'not yet'; END $$;

-- Locks some keys' rows, and publishes the next numbers of each. With no type, most messages are
-- ordinary, and a few fail once or twice.
CREATE FUNCTION write(topic text, first_key int, keys int, per_key int, type text DEFAULT NULL,
                      size int DEFAULT 100) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    -- The transaction id comes before the locks, so that a key's ids are not in order.
    PERFORM pg_current_xact_id();
    PERFORM FROM counter WHERE key >= first_key AND key < first_key + keys ORDER BY key FOR UPDATE;
    WITH bumped AS (
        UPDATE counter SET last = last + per_key WHERE key >= first_key AND key < first_key + keys
        RETURNING key, last)
    INSERT INTO written
    SELECT txbox.publish(topic => topic, key => key::text, type => kind,
                         payload => rpad(number::text, size)), key, number, kind
    FROM (SELECT key, number,
                 coalesce(type, CASE (number * 31 + key * 97) % 5003
                                WHEN 0 THEN 'retries' WHEN 1 THEN 'sql_error' ELSE 'ordinary' END) AS kind
          FROM bumped, generate_series(last - per_key + 1, last) number
          ORDER BY number, key OFFSET 0) message;
END $$;

-- As an ORM does: publishes, and only then locks and updates. The payloads cannot hold numbers that
-- are yet to be drawn, so they hold 0, and the checker takes them from the ledger.
CREATE FUNCTION write_late(topic text, first_key int, keys int, per_key int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    ids text[] := ARRAY(
        SELECT txbox.publish(topic => topic, key => (first_key + n % keys)::text, type => 'ordinary',
                             payload => rpad('0', 100))
        FROM generate_series(0, keys * per_key - 1) n);
BEGIN
    PERFORM FROM counter WHERE key >= first_key AND key < first_key + keys ORDER BY key FOR UPDATE;
    WITH bumped AS (
        UPDATE counter SET last = last + per_key WHERE key >= first_key AND key < first_key + keys
        RETURNING key, last)
    INSERT INTO written
    SELECT ids[(nth - 1) * keys + key - first_key + 1], key, last - per_key + nth, 'ordinary'
    FROM bumped, generate_series(1, per_key) nth;
END $$;
