-- Grants are now renewed whenever the code is loaded.
DROP FUNCTION IF EXISTS txbox.grant_after_migration CASCADE;

INSERT INTO txbox.migration (version, name, breaks_older) VALUES (27, 'code_release', true);
