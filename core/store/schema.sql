-- name: schema_exists
-- From the catalog, because a look-up by name fails for a role that cannot use the schema.
SELECT EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'txbox' AND tablename = 'migration');

-- name: schema_version
-- The installed version, and whether it is of no use to a program built for version $1.
SELECT max(version), bool_or(breaks_older AND version > $1) FROM txbox.migration;

-- name: lock_schema
-- Makes hosts migrate one at a time. The number spells "txbox".
SELECT pg_advisory_xact_lock(x'7478626f78'::bigint);
