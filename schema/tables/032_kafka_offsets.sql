-- How far each consumer has read each Kafka partition: see schema/code/offsets.sql.

CREATE TABLE txbox.kafka_offset (
    topic_version bigint NOT NULL,  -- how often the topic has been found made anew
    next_offset bigint NOT NULL,    -- all before it is applied or parked
    anchor_offset bigint NOT NULL,  -- of an earlier record, by which the topic is recognised; or -1
    fingerprint bigint NOT NULL,    -- of that record
    newest_ms bigint NOT NULL,      -- no earlier record has a later timestamp
    start_ms bigint NOT NULL,       -- messages that were published earlier are passed over
    owner int,
    partition int,
    first_partition_count int NOT NULL,  -- the topic's, when the consumer began
    starts_late boolean NOT NULL,   -- the first records were gone then, which is not yet dealt with
    topic text,
    cleared jsonb NOT NULL,         -- by origin: all that it sent to fewer partitions is consumed
    hold text,                      -- why the partition has long been held back
    PRIMARY KEY (owner, topic, partition),
    FOREIGN KEY (owner, topic) REFERENCES txbox.subscription ON UPDATE CASCADE ON DELETE CASCADE
) WITH (fillfactor = 30);

-- Outlives a reset of the offsets, since the ids of records that have none depend on it.
CREATE TABLE txbox.kafka_topic_version (
    topic_version bigint NOT NULL,
    owner int,
    partition int,
    topic text,
    PRIMARY KEY (owner, topic, partition),
    FOREIGN KEY (owner, topic) REFERENCES txbox.subscription ON UPDATE CASCADE ON DELETE CASCADE
);

-- Whether a partition with no position may start at the offset that the consumer group has.
ALTER TABLE txbox.subscription ADD may_adopt boolean NOT NULL DEFAULT true;
