-- No transaction stays open while a handler waits, so leases do what its locks did: see
-- schema/code/retries.sql and schema/code/calls.sql.

CREATE TABLE txbox.retry_lease (
    line bigint,  -- a key's hash, or minus the number of a parked row that stands in no line
    expires_at timestamptz NOT NULL,
    instance uuid NOT NULL,
    owner int,
    PRIMARY KEY (owner, line)
) WITH (autovacuum_vacuum_scale_factor = 0);

-- The routines of shared transactions.
DROP FUNCTION IF EXISTS txbox.begin_group, txbox.end_group, txbox.end_group_backend, txbox.group_backends,
    txbox.survey, txbox.hides_settings, txbox.code_version, txbox.publishing_words, txbox.lock_next_parked,
    txbox.claim_ids, txbox.unclaim_ids, txbox.due_parked, txbox.begin_call, txbox.end_call,
    txbox.ids_with_calls, txbox.take_tokens, txbox.held_among;

ALTER TABLE txbox.call
    DROP xact,
    ADD token bigint,            -- of the attempt that made it
    ADD expires_at timestamptz;  -- until then, a call with no outcome may be in flight
