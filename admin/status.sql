-- name: status
-- The one value that admin/status.h describes.
WITH parked_count AS MATERIALIZED (
    SELECT * FROM txbox.count_parked(ARRAY(SELECT id FROM txbox.owner))),
held AS MATERIALIZED (
    SELECT owner AS id, count(*) AS held_keys FROM txbox.held_key GROUP BY owner),
owners AS (
    SELECT id, kind, name, coalesce(rate, 0) AS rate, broker_backlog, paused, counts.*,
           retrying + blocked + waiting + scheduled AS parked,
           coalesce(held_keys, 0) AS held_keys
    FROM txbox.owner
    LEFT JOIN held USING (id)
    LEFT JOIN txbox.throughput USING (kind, name)
    CROSS JOIN LATERAL (
        SELECT coalesce(sum(messages) FILTER (WHERE state = 'dead'), 0) AS dead,
               coalesce(sum(messages) FILTER (WHERE state = 'retrying'), 0) AS retrying,
               coalesce(sum(messages) FILTER (WHERE state = 'blocked'), 0) AS blocked,
               coalesce(sum(messages) FILTER (WHERE state = 'waiting'), 0) AS waiting,
               coalesce(sum(messages) FILTER (WHERE state = 'scheduled'), 0) AS scheduled
        FROM parked_count WHERE parked_count.owner = owner.id) counts),
routes AS MATERIALIZED (
    SELECT routes.name,
           CASE WHEN routes.paused OR txbox.is_paused(NULL, leader) THEN 'paused'
                -- A paused relay gives up its routes.
                WHEN (SELECT bool_and(txbox.is_paused(NULL, instances.name)) FROM txbox.instances
                      WHERE consumer IS NULL AND state <> 'down') THEN 'paused'
                WHEN leader IS NULL THEN 'no relay'
                WHEN EXISTS (SELECT FROM txbox.instance_metrics
                             WHERE (instance, name, labels ->> 'loop', value)
                                 = (leader, 'txbox_loop_up', 'route ' || routes.name, 0))
                    THEN 'outage'
                ELSE 'sending' END AS state,
           leader, topics, rate, backlog, backlog_is_estimate,
           extract(epoch FROM oldest_age) AS oldest_age,
           dead, parked, retrying, blocked, waiting, scheduled, held_keys
    FROM txbox.routes
    JOIN owners ON owners.id = routes.owner),
consumers AS (
    SELECT name,
           CASE WHEN running.instances = 0 AND (SELECT NOT bool_or(has_start) FROM txbox.subscription
                                                WHERE owner = owners.id) THEN 'added'
                WHEN running.instances = 0 THEN 'down'
                WHEN paused THEN 'paused'
                WHEN name IN (SELECT consumer FROM txbox.gaps WHERE state <> 'filling') THEN 'gap'
                WHEN running.are_troubled THEN 'outage'
                ELSE 'applying' END AS state,
           running.instances, topics, rate, broker_backlog::bigint AS backlog,
           dead, parked, retrying, blocked, waiting, scheduled, held_keys
    FROM owners
    LEFT JOIN txbox.consumer ON consumer.owner = owners.id
    CROSS JOIN LATERAL (SELECT count(*) AS instances, bool_and(trouble IS NOT NULL) AS are_troubled
                        FROM txbox.instances
                        WHERE instances.consumer = owners.name AND state <> 'down') running
    -- A retired consumer has none of these.
    WHERE kind = 'consumer'
      AND (consumer.owner IS NOT NULL OR running.instances > 0 OR dead + parked > 0)),
blocked AS (
    SELECT kind, name AS owner, txbox.readable(topic) AS topic, reason, error, messages
    FROM owners,
    LATERAL (SELECT topic, reason, max(error) AS error, count(*) AS messages FROM txbox.parked
             WHERE owners.blocked > 0 AND owner = owners.id AND due_at IS NOT NULL
               AND state = 'blocked'
             GROUP BY topic, reason ORDER BY messages DESC LIMIT 20) causes),
instances AS (
    SELECT name, coalesce('consumer ' || consumer, 'relay') AS role, state, version,
           ARRAY(SELECT routes.name FROM routes
                 WHERE leader = instances.name AND consumer IS NULL AND instances.state <> 'down'
                 ORDER BY 1) AS leads,
           extract(epoch FROM now() - started_at) AS age,
           extract(epoch FROM now() - seen_at) AS seen_age,
           CASE WHEN state <> 'down' THEN trouble END AS trouble
    FROM txbox.instances WHERE state <> 'down' OR seen_at > now() - interval '5 min'),
breakers AS (
    SELECT labels ->> 'kind' AS kind, labels ->> 'name' AS name, instance,
           (ARRAY['closed', 'half-open', 'open'])[value::int + 1] AS state
    FROM txbox.instance_metrics WHERE name = 'txbox_breaker_state'),
gaps AS MATERIALIZED (
    SELECT consumer, topic, state, is_backfill FROM txbox.gaps GROUP BY 1, 2, 3, 4),
problems (rank, text) AS (
    SELECT CASE state WHEN 'filling' THEN 4 ELSE 1 END,
           format(CASE WHEN state <> 'filling'
                       THEN 'Consumer %s has a gap in topic %s, and waits. See: txbox gap list'
                       WHEN is_backfill THEN 'Consumer %s is taking the history of topic %s from an outbox.'
                       ELSE 'Consumer %s is filling a gap in topic %s.' END, consumer, topic)
    FROM gaps
    UNION ALL
    SELECT 1, format('No relay leads route %s.', name) FROM routes WHERE state = 'no relay'
    UNION ALL
    SELECT 3, format('Consumer %s was added, and has not started yet. Start it, or retire it.', name)
    FROM consumers WHERE state = 'added'
    UNION ALL
    SELECT DISTINCT 1, format('The reset of consumer %s is not finished. If it was interrupted, run it again.', name)
    FROM txbox.subscription JOIN owners ON owners.id = owner WHERE is_resetting
    UNION ALL
    SELECT 1, format('Consumer %s has no running instance.', name) FROM consumers WHERE state = 'down'
    UNION ALL
    SELECT 2, format('%s: %s', name, line)
    FROM instances, string_to_table(trouble, E'\n') line WHERE line NOT LIKE '%: starting'
    UNION ALL
    SELECT 2, format('%s has missed its heartbeats.', name) FROM instances WHERE state = 'suspect'
    UNION ALL
    SELECT 4, format('Consumer %s: %s.', name, min(hold))
    FROM txbox.kafka_offset JOIN owners ON id = owner JOIN consumers USING (name)
    WHERE hold IS NOT NULL AND state <> 'down' GROUP BY name, topic
    UNION ALL
    SELECT 3, format('Route %s is paused.', name) FROM routes WHERE state = 'paused'
    UNION ALL
    SELECT 3, format(CASE WHEN EXISTS (SELECT FROM txbox.instances
                                       WHERE consumer = consumers.name
                                         AND txbox.is_paused(consumer, instances.name))
                          THEN 'Consumer %s is paused.'
                          ELSE 'Consumer %s has paused its intake; its log says why.' END, name)
    FROM consumers WHERE state = 'paused'
    UNION ALL
    SELECT 4, format('Route %s is %s s behind.', name, round(oldest_age))
    FROM routes WHERE oldest_age > 60
    UNION ALL
    SELECT DISTINCT 4, format('The breaker of %s %s is open.', kind, name)
    FROM breakers WHERE state <> 'closed'
    UNION ALL
    SELECT 5, format('Route %s cannot send topic %s for now: %s', owner, topic, coalesce(error, reason))
    FROM blocked WHERE kind = 'route'
    UNION ALL
    SELECT 6, format('%s %s has %s dead letter%s.', initcap(kind), name,
                     to_char(dead, 'FM999,999,999,990'), CASE WHEN dead > 1 THEN 's' END)
    FROM owners WHERE dead > 0)
SELECT json_build_object(
    'problems', ARRAY(SELECT text FROM problems ORDER BY rank, text),
    'routes', ARRAY(SELECT to_json(routes) FROM routes ORDER BY name),
    'consumers', ARRAY(SELECT to_json(consumers) FROM consumers ORDER BY name),
    'blocked', ARRAY(SELECT to_json(cause) FROM blocked cause ORDER BY messages DESC),
    'instances', ARRAY(SELECT to_json(instances) FROM instances
                       ORDER BY state = 'down', role <> 'relay', role, name LIMIT 200),
    'breakers', ARRAY(SELECT to_json(breakers) FROM breakers ORDER BY kind, name, instance),
    'space', (SELECT to_json(space) FROM txbox.space));
