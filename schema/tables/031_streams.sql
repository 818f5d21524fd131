-- What routes have sent and what consumers have read, stream by stream: see schema/code/streams.sql
-- and schema/code/positions.sql.

-- A route, as consumers know it in any database.
CREATE TABLE txbox.origin (
    route int PRIMARY KEY REFERENCES txbox.route ON DELETE CASCADE,
    id bigint NOT NULL UNIQUE,
    addresses text[] NOT NULL,  -- of its broker, with no secret
    cloudevents_source text
);

CREATE TABLE txbox.stream (
    confirmed bigint NOT NULL,               -- the last number that the broker has confirmed
    run bigint NOT NULL,                     -- the first number of its run
    gone_through bigint NOT NULL DEFAULT 0,  -- the outbox keeps every message with a later number
    route int REFERENCES txbox.route ON DELETE CASCADE,
    stream int,
    topic text,
    last_by_segment bigint[] NOT NULL DEFAULT '{0,0,0,0}',  -- `gone_through` once each is truncated
    PRIMARY KEY (route, topic, stream)
) WITH (fillfactor = 30);

-- How many partitions a route has spread a Kafka topic over, from first to last.
CREATE TABLE txbox.partition_count (
    route int REFERENCES txbox.route ON DELETE CASCADE,
    topic text,
    counts int[] NOT NULL,
    PRIMARY KEY (route, topic)
);

-- A consumer and one of its topics.
CREATE TABLE txbox.subscription (
    owner int REFERENCES txbox.owner,
    topic text,
    start_at timestamptz NOT NULL DEFAULT '-infinity',  -- earlier messages are not for this consumer
    subscribed_at timestamptz,  -- since when the broker collects for it; NULL until it does
    has_started boolean NOT NULL DEFAULT false,  -- an instance has read the topic
    has_offsets boolean NOT NULL DEFAULT false,  -- it is read from Kafka
    foreign_at timestamptz,     -- when a message of another producer last came
    PRIMARY KEY (owner, topic)
);

INSERT INTO txbox.subscription (owner, topic, subscribed_at, has_started)
SELECT owner, unnest(topics), clock_timestamp(), true FROM txbox.consumer;

-- Of a message published before this, a missing claim may only have expired.
ALTER TABLE txbox.consumer ADD expired_before timestamptz NOT NULL DEFAULT '-infinity';
UPDATE txbox.consumer SET expired_before = now() - claim_retention;
ALTER TABLE txbox.consumer ADD incarnation bigint;  -- the last in which it started or swept

CREATE TABLE txbox.stream_position (
    origin bigint,  -- 0 stands for a Kafka partition's other producers
    promised bigint NOT NULL DEFAULT 0,  -- every number up to this one is due
    promised_run bigint,                 -- the first number of that one's run
    promised_at timestamptz,
    gap_found_at timestamptz,            -- NULL unless there is a gap
    resumes_at timestamptz,              -- when the first message after the gap was published
    owed_from timestamptz NOT NULL DEFAULT '-infinity',  -- a fill leaves out earlier messages
    withheld bigint NOT NULL DEFAULT 0,  -- these three are of its rows in txbox.withheld
    withheld_bytes bigint NOT NULL DEFAULT 0,
    last_withheld bigint NOT NULL DEFAULT 0,
    owner int,
    stream int,
    is_new boolean NOT NULL DEFAULT false,      -- what it lacks was sent before the consumer began
    began_late boolean NOT NULL DEFAULT false,  -- and some of that could not be had
    is_doubted boolean NOT NULL DEFAULT false,  -- Kafka's offsets do not vouch for the next message
    topic text,
    done int8multirange NOT NULL DEFAULT '{}',  -- applied, parked, given up, or never confirmed
    PRIMARY KEY (owner, topic, origin, stream)
) WITH (fillfactor = 30);

-- Messages that came after a gap on RabbitMQ, which cannot hold back part of a queue.
CREATE TABLE txbox.withheld (
    number bigint GENERATED ALWAYS AS IDENTITY,
    origin bigint,
    published_at timestamptz,
    owner int,
    stream int,
    size int NOT NULL,
    topic text,
    stamp text NOT NULL,
    key bytea,
    id bytea,
    type bytea,
    headers bytea,
    payload bytea,
    PRIMARY KEY (owner, topic, origin, stream, number)
);

-- The kept messages of one origin and topic, on their way to a consumer that missed some.
CREATE TABLE txbox.fill (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    origin bigint NOT NULL,
    owner int NOT NULL,
    topic text NOT NULL,
    streams int[] NOT NULL,          -- that it makes whole
    through_numbers bigint[] NOT NULL,
    kept_from bigint[] NOT NULL,     -- the first number that each lacks, which must stay in the outbox
    owed_from timestamptz[] NOT NULL,
    partition_counts int[] NOT NULL, -- that the topic has had on Kafka
    cloudevents_source text,
    is_local boolean NOT NULL,       -- read from this database's outbox, and not from txbox.fill_copy
    is_ready boolean NOT NULL,       -- the copy is complete
    snapshot pg_snapshot NOT NULL,   -- of the origin's database
    incarnation bigint NOT NULL,     -- of that database, outside which the snapshot means nothing
    first_seq bigint NOT NULL,
    through_seq bigint NOT NULL,
    copied_seq bigint NOT NULL DEFAULT 0,
    applied_seq bigint NOT NULL DEFAULT 0,
    instance bigint,                 -- that applies it
    leased_until timestamptz NOT NULL DEFAULT '-infinity',
    UNIQUE (owner, topic, origin)
);

CREATE TABLE txbox.fill_copy (
    fill bigint REFERENCES txbox.fill ON DELETE CASCADE,
    seq bigint,
    published_at timestamptz NOT NULL,
    deliver_at timestamptz,
    id text NOT NULL,
    key text,
    type text,
    headers jsonb,
    payload bytea,
    PRIMARY KEY (fill, seq)
);

-- The instances that read the broker, and when each last had nothing left to read.
CREATE UNLOGGED TABLE txbox.reader (
    instance bigint PRIMARY KEY,
    owner int NOT NULL,
    incarnation bigint NOT NULL,
    drained_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL
) WITH (fillfactor = 30);
