-- name: target_exists
-- A typing slip would otherwise be stored, and apply to nothing.
SELECT ($1::text IS NULL OR EXISTS (SELECT FROM txbox.owner WHERE kind = 'consumer' AND name = $1))
   AND ($2::text IS NULL OR EXISTS (SELECT FROM txbox.instance WHERE name = $2))
   AND ($3::text IS NULL OR EXISTS (
            SELECT FROM txbox.owner
            WHERE kind = 'route' AND translate(lower(name), '.-', '__') = translate(lower($3), '.-', '__')));

-- name: change_setting
-- Adds a version in which the setting $2 is $3 for the target $1, or with a NULL $3 is not set.
-- No row means that there was nothing to take away.
WITH latest AS (
    SELECT version, assignments FROM txbox.settings_version
    UNION ALL SELECT 0, '[]'
    ORDER BY version DESC LIMIT 1),
others AS (
    SELECT coalesce(jsonb_agg(assignment), '[]') AS assignments
    FROM latest, jsonb_array_elements(assignments) assignment
    WHERE (assignment ->> 'target', translate(assignment ->> 'name', '.-', '__'))
          <> ($1, translate($2, '.-', '__')))
INSERT INTO txbox.settings_version (version, assignments, change, author, why)
SELECT latest.version + 1,
       others.assignments || CASE WHEN $3::text IS NULL THEN '[]' ELSE jsonb_build_array(
           jsonb_build_object('target', $1, 'name', $2, 'value', $3)) END,
       coalesce('set ' || $2 || ' = ' || $3, 'unset ' || $2) || ' for ' || $1, $4, $5
FROM latest, others
WHERE $3 IS NOT NULL OR others.assignments <> latest.assignments
RETURNING version;

-- name: roll_back_settings
-- Adds a version that repeats version $1, or if that is negative the one before the latest.
-- No row means that there is no such version.
WITH versions AS (SELECT version, assignments FROM txbox.settings_version UNION ALL SELECT 0, '[]'),
latest AS (SELECT max(version) AS version FROM versions)
INSERT INTO txbox.settings_version (version, assignments, change, author, why)
SELECT latest.version + 1, earlier.assignments, 'roll back to version ' || earlier.version, $2, $3
FROM latest, versions earlier
WHERE earlier.version = CASE WHEN $1::bigint < 0 THEN latest.version - 1 ELSE $1 END
RETURNING version;

-- name: settings_history
SELECT coalesce(json_agg(latest ORDER BY version), '[]')
FROM (SELECT version, to_char(changed_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"') AS changed_at,
             author, change, why, assignments
      FROM txbox.settings_version ORDER BY version DESC LIMIT 200) latest;
