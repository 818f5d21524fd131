-- Running relays and consumers.

CREATE TABLE txbox.instance (
    id uuid PRIMARY KEY,  -- new at every start
    name text NOT NULL,
    consumer text,        -- NULL for a relay
    version text NOT NULL,
    phase text NOT NULL CHECK (phase IN ('starting', 'up', 'draining', 'down')),
    trouble text,         -- why it is not ready
    started_at timestamptz NOT NULL DEFAULT now(),
    seen_at timestamptz NOT NULL DEFAULT now(),
    heartbeat interval NOT NULL,
    metrics json NOT NULL -- [{"name", "labels", "value"}]: its counters and gauges
) WITH (fillfactor = 30);

-- An instance that misses heartbeats is suspect, and in the end down.
CREATE VIEW txbox.instances AS
SELECT id, name, consumer, version,
       CASE WHEN phase = 'down' OR seen_at < now() - 10 * heartbeat - interval '5 s' THEN 'down'
            WHEN seen_at < now() - 3 * heartbeat - interval '1 s' THEN 'suspect'
            ELSE phase END AS state,
       trouble, started_at, seen_at, metrics
FROM txbox.instance;
