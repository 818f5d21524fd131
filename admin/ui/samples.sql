-- name: sample
SELECT json_build_object('at', extract(epoch FROM now()),
                         'published', coalesce(sum(rate) FILTER (WHERE kind = 'route'), 0),
                         'applied', coalesce(sum(rate) FILTER (WHERE kind = 'consumer'), 0),
                         'in_outbox', (SELECT coalesce(sum(backlog), 0) FROM txbox.routes),
                         'in_broker', coalesce(sum(broker_backlog), 0))
FROM txbox.throughput;
