-- name: schema_exists
-- From the catalog, because a look-up by name fails for a role that cannot use the schema.
SELECT EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'txbox' AND tablename = 'migration');

-- name: schema_version
SELECT max(version) FROM txbox.migration;

-- name: check_schema
-- Whether the code is new enough for release $1 with digest $2. Fails if the schema is too new for
-- version $3.
SELECT txbox.has_code(string_to_array($1, '.')::int[], $2), txbox.require_schema($3);

-- name: outcome
-- The installed version, and whether this transaction has changed the schema.
SELECT max(version), EXISTS (SELECT FROM txbox.code WHERE loaded_at = now()) FROM txbox.migration;
