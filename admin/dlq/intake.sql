-- name: begin_intake
-- A broker is acked after the commit, so a crash must not undo it. One import goes at a time,
-- because a route's letters have no claims to keep two apart.
SELECT CASE WHEN current_setting('synchronous_commit') = 'off'
            THEN set_config('synchronous_commit', 'on', true) END,
       pg_advisory_xact_lock('txbox.audit'::regclass::int, 0);

-- name: import_letter
SELECT txbox.import_letter($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13);
