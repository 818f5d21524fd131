-- name: list_gaps
SELECT json_build_object(
    'gaps', ARRAY(
        SELECT to_json(gap) FROM (
            SELECT consumer, topic, origin, route, state, is_backfill,
                   array_agg(stream ORDER BY stream) AS streams, sum(at_least) AS at_least,
                   sum(withheld) AS withheld, round(min(progress)::numeric, 3) AS progress,
                   min(found_at) AS found_at, extract(epoch FROM now() - min(found_at)) AS age
            FROM txbox.gaps WHERE consumer = coalesce($1, consumer) AND topic = coalesce($2, topic)
            GROUP BY consumer, topic, origin, route, state, is_backfill
            ORDER BY consumer, topic, origin, state) gap),
    'late_starts', ARRAY(
        SELECT to_json(late_starts) FROM txbox.late_starts
        WHERE consumer = coalesce($1, consumer) AND topic = coalesce($2, topic)
        ORDER BY consumer, topic));
