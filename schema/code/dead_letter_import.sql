-- Importing a dead letter. It does not hold its key: later messages of the key have already run,
-- and holding it now would stall live traffic.

-- Returns 'imported', 'duplicate' if it is already parked or applied, or 'conflict' if it was
-- imported although another message has its id. `is_ambiguous` says that the id is a hash of the
-- content, which a different message can share. A digest of 0 is none.
CREATE OR REPLACE FUNCTION txbox.import_letter(
    owner_kind text, owner_name text, new_topic bytea, new_key bytea, new_id bytea, new_type bytea,
    new_headers bytea, new_payload bytea, published_us bigint, new_key_hash bigint,
    new_digest bigint, is_ambiguous boolean, failure jsonb) RETURNS text
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    new_owner int := txbox.owner_id(owner_kind, owner_name);
    is_parked boolean := EXISTS (
        SELECT FROM (SELECT * FROM txbox.parked WHERE id = new_id OFFSET 0) namesake
        WHERE (owner, topic, payload) IS NOT DISTINCT FROM (new_owner, new_topic, new_payload));
    conflicts boolean := false;
BEGIN
    IF is_parked AND NOT is_ambiguous THEN
        RETURN 'duplicate';
    END IF;
    IF owner_kind = 'consumer' THEN
        UPDATE txbox.claim SET purged = false
        WHERE (scope, id) = (SELECT scope, id FROM txbox.claim_of(new_owner, new_topic, new_id))
          AND purged AND (digest <> nullif(new_digest, 0)) IS NOT TRUE;
        IF NOT FOUND AND txbox.claim_one(new_owner, new_topic, new_id, new_digest) <> 'new' THEN
            SELECT is_ambiguous OR digest <> nullif(new_digest, 0) INTO conflicts
            FROM txbox.claim_of(new_owner, new_topic, new_id);
            IF conflicts IS NOT TRUE THEN
                RETURN 'duplicate';
            END IF;
        END IF;
    ELSE
        conflicts := is_parked;
    END IF;
    IF conflicts THEN
        failure := failure || '{"reason": "conflict", "sqlstate": null, "history": null,
                                "error": "another message with this id was applied or is parked"}';
    END IF;

    INSERT INTO txbox.parked (owner, state, key_hash, published_at, failed_at, attempts, reason,
                              sqlstate, error, edited, history, size,
                              topic, key, id, type, headers, payload)
    SELECT new_owner, 'dead', nullif(new_key_hash, 0),
           'epoch'::timestamptz + nullif(published_us, 0) * interval '1 us',
           coalesce(failed_at, clock_timestamp()), coalesce(attempts, 0), reason, sqlstate, error,
           edited, coalesce(history, txbox.with_setback(NULL, attempts, reason, sqlstate, error)),
           length(new_topic) + length(new_id) + coalesce(length(new_key), 0)
               + coalesce(length(new_type), 0) + coalesce(length(new_headers), 0)
               + coalesce(length(new_payload), 0),
           new_topic, new_key, new_id, new_type, new_headers, new_payload
    FROM jsonb_to_record(failure) given (reason text, sqlstate text, error text, attempts int,
                                         failed_at timestamptz, edited boolean, history jsonb);
    RETURN CASE WHEN conflicts THEN 'conflict' ELSE 'imported' END;
END $$;
