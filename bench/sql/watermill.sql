-- The tables that Watermill's SQL subscriber reads. Its own INSERT names one of them; here a parent
-- picks it by the key.
CREATE TABLE watermill (
    "offset" bigserial,
    uuid varchar(36) NOT NULL DEFAULT gen_random_uuid(),
    created_at timestamp NOT NULL DEFAULT now(),
    payload bytea,
    metadata json,
    transaction_id xid8 NOT NULL DEFAULT pg_current_xact_id(),
    shard int
) PARTITION BY LIST (shard);

SELECT format('CREATE TABLE watermill_%s PARTITION OF watermill (PRIMARY KEY (transaction_id, "offset"))
               FOR VALUES IN (%1$s)', shard)
FROM generate_series(0, :tables - 1) shard \gexec

CREATE FUNCTION put(key bigint, payload text) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO watermill (payload, metadata, shard)
    VALUES (convert_to(payload, 'UTF8'), json_build_object('key', key::text), key % :tables);
END;
