-- name: routes
-- Each route, whether the relay $1 holds its lease, and whether that has run out.
SELECT id, name, paused, own_broker, coalesce(holder = $1, false), expires_at < clock_timestamp()
FROM txbox.route JOIN txbox.lease ON lease.route = route.id;

-- name: release
UPDATE txbox.lease SET holder = NULL, instance = NULL, expires_at = DEFAULT
WHERE route = $1 AND holder = $2;
