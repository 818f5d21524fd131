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
