-- The schema, and its record of migrations.

DO $$
BEGIN
    IF current_setting('server_version_num')::int < 140000 THEN
        RAISE 'txbox needs PostgreSQL 14 or later, and this is %', current_setting('server_version');
    END IF;
    -- An administrator may have made the schema for a role that cannot make one.
    IF to_regnamespace('txbox') IS NULL THEN
        CREATE SCHEMA txbox;
    END IF;
END $$;

CREATE TABLE txbox.migration (
    version int PRIMARY KEY,
    name text NOT NULL,
    -- Older programs keep running on a newer schema, unless one of its migrations sets this.
    breaks_older boolean NOT NULL DEFAULT false,
    applied_at timestamptz NOT NULL DEFAULT now()
);
