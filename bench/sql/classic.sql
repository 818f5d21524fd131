-- The usual outbox table, with the one index that a poller needs. Debezium reads it too.
CREATE TABLE outbox (
    seq bigserial PRIMARY KEY,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    created_at timestamptz NOT NULL DEFAULT now(),
    topic text NOT NULL,
    key text,
    payload text
);

CREATE FUNCTION put(key bigint, payload text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO outbox (topic, key, payload) VALUES ('bench', key, payload);
END $$;
