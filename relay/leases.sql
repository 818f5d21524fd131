-- name: routes
-- Each route, whether the relay $1 holds its lease, whether that has run out, and whether its
-- holder cannot reach the broker.
SELECT id, name, paused, own_broker, coalesce(holder = $1, false), expires_at < clock_timestamp(),
       is_cut_off
FROM txbox.route JOIN txbox.lease ON lease.route = route.id;

-- name: release
UPDATE txbox.lease SET holder = NULL, instance = NULL, expires_at = DEFAULT, is_cut_off = false
WHERE route = $1 AND holder = $2;
