-- The tables of version 0.1, which made them in 26 steps.

-- The schema, and its record of migrations.

DO $$
BEGIN
    IF current_setting('server_version_num')::int < 140000 THEN
        RAISE 'txbox needs PostgreSQL 14 or later, and this is %', current_setting('server_version');
    END IF;
    -- An administrator may have made the schema for a role that cannot make one.
    IF to_regnamespace('txbox') IS NULL THEN
        CREATE SCHEMA txbox;
    END IF;
END $$;

CREATE TABLE txbox.migration (
    version int PRIMARY KEY,
    name text NOT NULL,
    -- Older programs keep running on a newer schema, unless one of its migrations sets this.
    breaks_older boolean NOT NULL DEFAULT false,
    applied_at timestamptz NOT NULL DEFAULT now()
);

-- Parking: see schema/code/parking.sql.

-- A route or a consumer.
CREATE TABLE txbox.owner (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind text NOT NULL CHECK (kind IN ('route', 'consumer')),
    name text NOT NULL,
    UNIQUE (kind, name)
);

CREATE SEQUENCE txbox.parked_number;

-- `owner` has no foreign key, which would make every worker lock the same row.
-- The message's fields are bytea, because other producers can put any bytes in them.
CREATE TABLE txbox.parked (
    number bigint PRIMARY KEY DEFAULT nextval('txbox.parked_number'),
    key_hash bigint,    -- of topic and key; NULL with no key
    place bigint,       -- in its key's line; NULL if it stands in none
    outbox_seq bigint,  -- for a route
    due_at timestamptz,
    parked_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    failing_since timestamptz,
    failed_at timestamptz,
    published_at timestamptz,
    forward_at timestamptz DEFAULT 'epoch',  -- when to copy a dead letter to a topic; NULL once done
    owner int NOT NULL,
    attempts int NOT NULL DEFAULT 0,
    size int NOT NULL,
    overridden boolean NOT NULL DEFAULT false,
    state text NOT NULL
        CHECK (state IN ('scheduled', 'retrying', 'blocked', 'waiting', 'dead', 'discarded')),
    reason text,
    sqlstate text,
    error text,
    topic bytea NOT NULL,
    key bytea,
    id bytea NOT NULL,
    type bytea,
    history jsonb,      -- its latest setbacks, oldest first
    headers bytea,      -- packed: see core/base/message.h
    payload bytea
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_insert_scale_factor = 0.02);

CREATE INDEX parked_by_due ON txbox.parked (owner, due_at, number) WHERE due_at IS NOT NULL;
CREATE INDEX parked_by_line ON txbox.parked (owner, key_hash, place) WHERE place IS NOT NULL;
CREATE UNIQUE INDEX parked_by_seq ON txbox.parked (owner, outbox_seq) WHERE outbox_seq IS NOT NULL;
CREATE INDEX parked_by_forward ON txbox.parked (owner, forward_at)
WHERE state = 'dead' AND forward_at IS NOT NULL;
-- Not a B-tree, which refuses an entry of more than 2,704 bytes.
CREATE INDEX parked_by_id ON txbox.parked USING hash (id);

CREATE TABLE txbox.held_key (
    key_hash bigint,
    -- No row in the line has a lower place. A long line drains in linear time because no scan
    -- steps over the dead index entries before it.
    front bigint NOT NULL DEFAULT 0,
    owner int,
    PRIMARY KEY (owner, key_hash)
);

-- The outbox: an append-only log in a ring of segments, which are emptied by truncation.

-- With a cache, two sessions would draw numbers out of order.
CREATE SEQUENCE txbox.outbox_seq CACHE 1;

-- Its value is the segment being written. A sequence is read without a lock or a snapshot.
CREATE SEQUENCE txbox.outbox_head MINVALUE 0 MAXVALUE 3 START 0;

CREATE TABLE txbox.outbox (
    seq bigint NOT NULL,
    xid xid8 NOT NULL,  -- of the writing transaction
    published_at timestamptz NOT NULL,
    deliver_at timestamptz,
    segment smallint NOT NULL,
    id text NOT NULL,
    topic text NOT NULL,
    key text,
    type text,
    headers jsonb,      -- an object of strings
    payload bytea       -- NULL is a tombstone
) PARTITION BY LIST (segment);

CREATE TABLE txbox.outbox_0 PARTITION OF txbox.outbox FOR VALUES IN (0);
CREATE TABLE txbox.outbox_1 PARTITION OF txbox.outbox FOR VALUES IN (1);
CREATE TABLE txbox.outbox_2 PARTITION OF txbox.outbox FOR VALUES IN (2);
CREATE TABLE txbox.outbox_3 PARTITION OF txbox.outbox FOR VALUES IN (3);

CREATE INDEX outbox_by_seq ON txbox.outbox (seq);
CREATE INDEX outbox_by_xid ON txbox.outbox (xid, seq);

-- Routes: see schema/code/routes.sql.

-- Topic patterns as LIKE patterns: those that start with "!" if `excluded`, otherwise the rest.
CREATE FUNCTION txbox.like_patterns(topics text[], excluded boolean) RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT replace(regexp_replace(ltrim(pattern, '!'), E'([%_\\\\])', E'\\\\\\1', 'g'), '*', '%')
             FROM unnest(topics) pattern WHERE starts_with(pattern, '!') = excluded);

CREATE TABLE txbox.route (
    id int PRIMARY KEY REFERENCES txbox.owner,
    name text NOT NULL,
    topics text[] NOT NULL,
    includes text[] NOT NULL GENERATED ALWAYS AS (txbox.like_patterns(topics, false)) STORED,
    excludes text[] NOT NULL GENERATED ALWAYS AS (txbox.like_patterns(topics, true)) STORED,
    after_seq bigint NOT NULL DEFAULT 0,  -- `topics` applies to later messages only
    -- Only a relay that has route.NAME.broker.url may lead it.
    own_broker boolean NOT NULL,
    paused boolean NOT NULL DEFAULT false
);

-- Settings do not tell "-" from "_".
CREATE UNIQUE INDEX route_by_name ON txbox.route (translate(name, '-', '_'));

-- A filter that applied to a stretch of the outbox. With no route, it accounts for messages that
-- an operator has let go.
CREATE TABLE txbox.past_filter (
    route int REFERENCES txbox.route ON DELETE SET NULL,
    includes text[] NOT NULL,
    excludes text[] NOT NULL,
    after_seq bigint NOT NULL,
    through_seq bigint NOT NULL,
    seen pg_snapshot,  -- at its route's removal: nobody has let go of what commits later
    number int GENERATED ALWAYS AS IDENTITY PRIMARY KEY
);

-- A route has passed the rows visible in `prev`, and those up to `last` that are visible in `cur`.
CREATE TABLE txbox.position (
    route int PRIMARY KEY REFERENCES txbox.route ON DELETE CASCADE,
    prev pg_snapshot NOT NULL DEFAULT '1:1:',
    cur pg_snapshot NOT NULL DEFAULT '1:1:',
    last bigint NOT NULL DEFAULT 0,
    high bigint NOT NULL DEFAULT 0,  -- no later row has been read
    -- A copy of this row in another cluster shows itself by these two: see txbox.outbox_moved().
    saved_by xid8 NOT NULL DEFAULT pg_current_xact_id(),
    cluster bigint NOT NULL DEFAULT (pg_control_system()).system_identifier,
    saved_at timestamptz NOT NULL DEFAULT clock_timestamp()
) WITH (fillfactor = 20);

-- Apart from the position, so that no lock on that delays a renewal.
CREATE TABLE txbox.lease (
    route int PRIMARY KEY REFERENCES txbox.route ON DELETE CASCADE,
    holder uuid,    -- new at every start of a relay
    instance text,
    expires_at timestamptz NOT NULL DEFAULT '-infinity',
    -- The holder cannot reach the broker, so a relay that can may take the lease at once.
    is_cut_off boolean NOT NULL DEFAULT false
) WITH (fillfactor = 20);

-- A term is one spell of reading by one leader, and every read and write names it. A crash or a
-- promotion reuses transaction ids, which makes a position in memory wrong; it also empties an
-- unlogged table, so the term ends even if a pooler hides the event.
CREATE UNLOGGED TABLE txbox.term (
    route int PRIMARY KEY,
    token uuid NOT NULL DEFAULT gen_random_uuid(),
    begun_by xid8 NOT NULL DEFAULT pg_current_xact_id(),
    server_started_at timestamptz NOT NULL DEFAULT pg_postmaster_start_time()
);

-- A lock on this table keeps truncation apart from changes to the routes.
CREATE TABLE txbox.segment (
    number smallint PRIMARY KEY,
    unrouted_topic text  -- of a message in it that was found to match no route
);
INSERT INTO txbox.segment (number) VALUES (0), (1), (2), (3);

INSERT INTO txbox.owner (kind, name) VALUES ('route', 'default');
INSERT INTO txbox.route (id, name, topics, own_broker)
SELECT id, name, '{*}', false FROM txbox.owner;
INSERT INTO txbox.position (route) SELECT id FROM txbox.route;
INSERT INTO txbox.lease (route) SELECT id FROM txbox.route;

-- Reader: see schema/code/reader.sql.

-- Setting a sequence makes a commit wait for the disk, and leaves no dead row.
CREATE SEQUENCE txbox.flush_mark;

-- Route parking: see schema/code/route_parking.sql.

CREATE INDEX parked_blocked ON txbox.parked (owner, topic, due_at)
WHERE state = 'blocked' AND outbox_seq IS NOT NULL;

-- Rows of the outbox whose letter was purged. Without this, a trace would call them published.
CREATE TABLE txbox.purged_row (
    route int,
    seq bigint,
    PRIMARY KEY (route, seq)
);

-- Claims: see schema/code/claims.sql.

-- What an id is claimed under. An index entry has a size limit, so a long id ends in its hash.
CREATE FUNCTION txbox.claim_id(id bytea) RETURNS bytea
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN length(id) < 256 THEN id ELSE substr(id, 1, 224) || sha256(id) END;

CREATE TABLE txbox.claim (
    claimed_at timestamptz NOT NULL DEFAULT now(),
    digest bigint,  -- of the payload; NULL matches any
    owner int,
    degraded boolean NOT NULL DEFAULT false,  -- a fallback stood in for the handler
    id bytea,
    PRIMARY KEY (owner, id)
);

CREATE INDEX parked_by_long_id ON txbox.parked (txbox.claim_id(id)) WHERE length(id) >= 256;

CREATE TABLE txbox.consumer (
    owner int PRIMARY KEY REFERENCES txbox.owner,
    topics text[] NOT NULL,
    claim_retention interval NOT NULL,
    behind_until timestamptz NOT NULL DEFAULT now(),  -- no claim expires before then
    sweep_at timestamptz NOT NULL DEFAULT now(),
    sweep_block bigint NOT NULL DEFAULT 0
);

-- Marks: see schema/code/marks.sql.

-- Marks: how a message that kills its process is found. One is committed before handlers run, and
-- deleted after, so those that remain tell of deaths. Losing them only delays the finding.
CREATE UNLOGGED TABLE txbox.mark (
    process bigint,
    number bigint,
    marked_at timestamptz NOT NULL DEFAULT now(),
    owner int NOT NULL,
    is_trial boolean NOT NULL DEFAULT false,  -- a proven suspect was the only thing running
    cause text,                               -- a signal's name, or 'hung', from the dying process
    id_hashes bigint[] NOT NULL,
    PRIMARY KEY (process, number)
) WITH (toast_tuple_target = 8160);  -- hashes do not compress

-- Calls: see schema/code/calls.sql.

-- A call to a dependency that is not idempotent. The row commits before the call is made, on a
-- connection of its own. It goes when its message is applied, or else with its claim.
CREATE TABLE txbox.call (
    began_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    xact xid8 NOT NULL,  -- of the attempt that made it
    key uuid,
    owner int,
    id bytea,            -- the message's, as claimed
    dependency text NOT NULL,
    name text NOT NULL,
    outcome text CHECK (outcome IN ('success', 'refused')),  -- NULL: in flight, or in doubt
    reply bytea,
    PRIMARY KEY (owner, id, key)
);

-- Unlogged, so that taking a token waits for no disk. A crash of the server fills every bucket.
CREATE UNLOGGED TABLE txbox.bucket (
    tenant bigint,  -- a hash; 0 for a bucket that all tenants share
    spent float8 NOT NULL,  -- tokens missing at `at`
    at timestamptz NOT NULL,
    owner int,
    name text,
    PRIMARY KEY (owner, name, tenant)
) WITH (fillfactor = 50);

-- Commands: see schema/code/commands.sql.

CREATE TABLE txbox.command (
    token uuid NOT NULL UNIQUE,
    leased_at timestamptz NOT NULL,
    lease interval NOT NULL,
    expires_at timestamptz NOT NULL,
    finished_at timestamptz,
    attempt int NOT NULL DEFAULT 1,
    status int,
    scope text COLLATE "C",
    key text COLLATE "C",
    request_hash bytea NOT NULL,
    response bytea,
    PRIMARY KEY (scope, key)
);

CREATE INDEX command_by_expiry ON txbox.command (expires_at);

CREATE TYPE txbox.command_answer AS (
    state text,            -- new, done, in_progress or conflict
    token uuid,            -- if new
    attempt int,           -- if new: above 1 when an earlier holder's lease ran out
    retry_after_ms bigint, -- if in progress: when the lease runs out, at the latest
    status int,            -- if done
    response bytea         -- if done
);

-- Instances: see schema/code/instances.sql.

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
    metrics json NOT NULL, -- [{"name", "labels", "value"}]: its counters and gauges
    previous_seen_at timestamptz,
    previous_metrics json
) WITH (fillfactor = 30);

-- Every version of the settings that change at run time. A version is never edited: a rollback
-- adds one that repeats an earlier one.
CREATE TABLE txbox.settings_version (
    version int PRIMARY KEY,
    -- [{"target", "name", "value"}]. A target is "all", "relays", "consumer NAME" or
    -- "instance NAME".
    assignments jsonb NOT NULL,
    change text NOT NULL,
    author text NOT NULL,
    why text,
    changed_at timestamptz NOT NULL DEFAULT now()
);

-- Dead letters: see schema/code/dead_letters.sql.

-- A narrow copy of each dead or discarded row of txbox.parked, kept by triggers. An index would not
-- do: a storm's rows are not vacuumed yet, so reading one means reading their payloads too.
CREATE TABLE txbox.dead_letter (
    number bigint PRIMARY KEY,
    xact xid8 NOT NULL,  -- that last changed it
    failed_at timestamptz NOT NULL,
    key_hash bigint,
    owner int NOT NULL,
    size int NOT NULL,
    replay int,  -- in which it died again
    is_discarded boolean NOT NULL,
    holds_key boolean NOT NULL,
    needs_override boolean NOT NULL,
    cause text COLLATE "C" NOT NULL,
    reason text,
    sqlstate text,
    topic bytea NOT NULL,
    type bytea,
    key bytea,
    error_start text  -- in lower case; cut, to keep the row narrow
) WITH (autovacuum_vacuum_scale_factor = 0.02);

ALTER TABLE txbox.parked ADD replay int, ADD edited boolean;

CREATE INDEX parked_followers ON txbox.parked (owner, key_hash) WHERE state = 'waiting';

CREATE TABLE txbox.audit (
    entry bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    author text NOT NULL,
    action text NOT NULL,
    why text,
    selection text NOT NULL,
    letters bigint NOT NULL,
    edited_letter bigint,
    old_payload bytea
);

CREATE INDEX audit_by_edited_letter ON txbox.audit (edited_letter) WHERE edited_letter IS NOT NULL;

-- Dead letter changes: see schema/code/dead_letter_changes.sql.

-- Marks the claim of a message that was never applied, so that its export can be imported again.
ALTER TABLE txbox.claim ADD purged boolean;

-- Replays: see schema/code/replays.sql.

CREATE TABLE txbox.replay (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    started_at timestamptz NOT NULL DEFAULT now(),
    author text NOT NULL,
    why text,
    selection text NOT NULL,
    rate float8,
    override boolean NOT NULL,
    halted text CHECK (halted IN ('stopped', 'cancelled')),
    next_due_at timestamptz,
    trial int NOT NULL DEFAULT 0,
    trial_left int NOT NULL DEFAULT 0,
    selected bigint NOT NULL DEFAULT 0,
    skipped bigint NOT NULL DEFAULT 0,
    released bigint NOT NULL DEFAULT 0,
    died bigint NOT NULL DEFAULT 0,
    withdrawn bigint NOT NULL DEFAULT 0
);

-- The batches that have not been released.
CREATE TABLE txbox.replay_batch (
    replay int REFERENCES txbox.replay,
    batch int,
    numbers bigint[] NOT NULL,
    PRIMARY KEY (replay, batch)
);

-- The batch that this letter releases; 0 in a trial.
ALTER TABLE txbox.parked ADD replay_cue int;

CREATE INDEX parked_by_replay ON txbox.parked (replay)
WHERE replay IS NOT NULL AND state NOT IN ('dead', 'discarded');

-- Roles: see schema/code/roles.sql.

CREATE TABLE txbox.access (
    object name PRIMARY KEY,
    -- r SELECT, a INSERT, w UPDATE, d DELETE, U USAGE, X EXECUTE, as psql shows them.
    writer text NOT NULL,
    relay text NOT NULL,
    consumer text NOT NULL,
    operator text NOT NULL
);

CREATE TABLE txbox.grantee (
    role name,
    duty text CHECK (duty IN ('writer', 'relay', 'consumer', 'operator')),
    PRIMARY KEY (role, duty)
);
