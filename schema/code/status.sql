-- What running instances report, added up for each route and consumer.
CREATE OR REPLACE VIEW txbox.throughput AS
SELECT CASE WHEN labels ? 'route' THEN 'route' ELSE 'consumer' END AS kind,
       coalesce(labels ->> 'route', labels ->> 'consumer') AS name,
       -- Messages published or applied a second.
       coalesce(sum(rate) FILTER (WHERE labels ->> 'outcome' IN ('published', 'applied', 'degraded')), 0)
           AS rate,
       sum(value) FILTER (WHERE name = 'txbox_consumer_backlog_messages' AND value >= 0)
           AS broker_backlog,
       coalesce(bool_and(value = 1) FILTER (WHERE name = 'txbox_consumer_paused'), false) AS paused
FROM txbox.instance_metrics
WHERE name IN ('txbox_relay_messages_total', 'txbox_consumer_messages_total',
               'txbox_consumer_backlog_messages', 'txbox_consumer_paused')
GROUP BY 1, 2;
