-- Grants are now renewed whenever the code is loaded.
DROP FUNCTION IF EXISTS txbox.grant_after_migration CASCADE;

-- Its probing is now txbox.probe_topics().
DROP FUNCTION IF EXISTS txbox.survey_parked(int, uuid, boolean);

INSERT INTO txbox.migration (version, name, breaks_older) VALUES (27, 'code_release', true);
