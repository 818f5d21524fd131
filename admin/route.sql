-- name: list_routes
SELECT json_build_object(
    'routes', coalesce((
        SELECT json_agg(listed ORDER BY name) FROM (
            SELECT name, topics, paused, CASE WHEN own_broker THEN 'own' ELSE 'shared' END AS broker,
                   leader, backlog, backlog_is_estimate,
                   extract(epoch FROM oldest_age)::float8 AS oldest_age
            FROM txbox.routes) listed), '[]'),
    'unrouted', ARRAY(SELECT topic FROM txbox.unrouted_topics() topic ORDER BY topic));

-- name: audit_route
INSERT INTO txbox.audit (author, action, why, selection, letters)
VALUES ($1, 'route ' || $2, $3, concat_ws(' ', $4::text, $5::text), 0);

-- name: plan_rewind
SELECT json_build_object(
    'oldest_age', (SELECT floor(extract(epoch FROM now() - published_at))::bigint FROM txbox.outbox
                   WHERE topic = coalesce($3, topic) ORDER BY seq LIMIT 1),
    'risks', ARRAY(SELECT to_json(risk) FROM txbox.rewind_risks($1, txbox.start_of($2), $3) risk));

-- name: remove_route
-- A removal that is refused leaves no entry in the audit trail.
WITH removal AS (SELECT txbox.remove_route($1, $2) AS unsent),
entry AS (
    INSERT INTO txbox.audit (author, action, why, selection, letters)
    SELECT $3, 'route remove', $4, $5, unsent FROM removal WHERE $2 OR unsent = 0)
TABLE removal;
