-- What tells this database from another to a broker: see schema/code/identity.sql. It is a row, so
-- a dump, a standby and logical replication all carry it along.
CREATE TABLE txbox.identity (
    id text PRIMARY KEY,
    is_used boolean NOT NULL DEFAULT false,
    -- Where it was made.
    cluster bigint NOT NULL,
    database oid NOT NULL,
    relation oid NOT NULL
);

-- From the time of installing, so that a backup from before this migration gets the same.
INSERT INTO txbox.identity (id, cluster, database, relation)
SELECT (SELECT extract(epoch FROM coalesce(min(applied_at), now())) FROM txbox.migration),
       system_identifier, pg_database.oid, 'txbox.identity'::regclass
FROM pg_control_system(), pg_database WHERE datname = current_database();
