-- Adding, renaming and resetting consumers, and rewinding one topic: see schema/code/consumers.sql,
-- schema/code/resets.sql and schema/code/route_changes.sql.

-- What a consumer was when it last started. Unlike its row in txbox.consumer, this outlasts retirement.
ALTER TABLE txbox.owner
    ADD last_started_at timestamptz,  -- NULL until it starts under 0.2
    ADD last_topics text[],
    ADD dependencies text[],          -- NULL if they are not known
    ADD not_idempotent text[],        -- of those
    ADD keeps_positions boolean NOT NULL DEFAULT true,
    ADD former_names text[] NOT NULL DEFAULT '{}',
    ADD resets bigint NOT NULL DEFAULT 0;
UPDATE txbox.owner SET last_topics = legacy_topics;

ALTER TABLE txbox.subscription
    ADD has_start boolean NOT NULL DEFAULT true,  -- false until `consumer.start` has been taken
    -- As in txbox.consumer, and the later of the two counts.
    ADD expired_before timestamptz NOT NULL DEFAULT '-infinity',
    ADD is_resetting boolean NOT NULL DEFAULT false;  -- claims from `start_at` on are being deleted

-- A rewind of only some topics, and the position that its route had reached.
CREATE TABLE txbox.rewind (
    route int PRIMARY KEY REFERENCES txbox.route ON DELETE CASCADE,
    topics text[] NOT NULL,
    prev pg_snapshot NOT NULL,
    cur pg_snapshot NOT NULL,
    last bigint NOT NULL,
    high bigint NOT NULL
);

DROP FUNCTION IF EXISTS txbox.rewind_route(int, timestamptz);
