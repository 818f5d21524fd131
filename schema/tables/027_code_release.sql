-- Each time that schema/code was loaded, and by which release of txbox. The digest tells apart the
-- builds of one release.
CREATE TABLE txbox.code (
    release int[],
    digest bigint,
    loaded_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (release, digest)
);

-- These now take the caller's schema version. A consumer of 0.1 that is still connected can then
-- begin no transaction, which costs its messages no attempt, and a relay of 0.1 can lead no route.
DROP FUNCTION IF EXISTS txbox.begin_group, txbox.hold_lease;

-- Grants are now renewed whenever the code is loaded.
DROP FUNCTION IF EXISTS txbox.grant_after_migration CASCADE;

-- Its probing is now txbox.probe_topics().
DROP FUNCTION IF EXISTS txbox.survey_parked(int, uuid, boolean);

INSERT INTO txbox.migration (version, name, breaks_older) VALUES (27, 'code_release', true);
