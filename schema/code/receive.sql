-- txbox.receive(): claims a message in the caller's transaction, for a consumer that is not libtxbox.
--
-- Such a consumer has a row in txbox.consumer with no topics. No process of txbox's may ever run in
-- its database, so its own calls expire its claims.

-- `claim.retention`. A value such as 5M is ambiguous, and is ignored as libtxbox ignores it.
CREATE OR REPLACE FUNCTION txbox.live_claim_retention(consumer_name text) RETURNS interval
LANGUAGE sql STABLE AS $$
    SELECT coalesce((SELECT value::interval FROM txbox.live_settings(consumer_name, NULL) WITH ORDINALITY
                     WHERE name = 'claim.retention' AND value !~ '[0-9 ]M$'
                     ORDER BY ordinality DESC LIMIT 1), interval '15 days')
$$;

-- Registers the consumer if it is new or retired, and expires some claims if it is time.
CREATE OR REPLACE FUNCTION txbox.maintain_external_consumer(owner_id int, consumer_name text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    known txbox.consumer;
    retention interval;
BEGIN
    SELECT * INTO known FROM txbox.consumer WHERE owner = owner_id;
    IF known.topics <> '{}' OR greatest(known.sweep_at, known.behind_until) > now() THEN
        RETURN;
    END IF;
    retention := txbox.live_claim_retention(consumer_name);
    IF known.owner IS NULL THEN
        INSERT INTO txbox.consumer (owner, topics, claim_retention, incarnation, behind_until)
        VALUES (owner_id, '{}', retention, txbox.incarnation(),
                CASE WHEN EXISTS (SELECT FROM txbox.claim_scope WHERE owner = owner_id)
                     THEN txbox.keep_claims_until(retention) ELSE now() END)
        ON CONFLICT DO NOTHING;
        RETURN;
    END IF;

    BEGIN
        -- After a long pause, the broker may still redeliver what was applied just before it.
        UPDATE txbox.consumer
        SET claim_retention = retention,
            behind_until = CASE WHEN greatest(sweep_at, behind_until) < now() - retention / 2
                                THEN txbox.keep_claims_until(retention) ELSE behind_until END
        WHERE owner = (SELECT owner FROM txbox.consumer
                       WHERE owner = owner_id AND topics = '{}' FOR UPDATE SKIP LOCKED);
        IF FOUND THEN
            PERFORM txbox.sweep_claims(owner_id);
        END IF;
    EXCEPTION WHEN serialization_failure THEN
        NULL; -- another caller got there first, which is no reason to fail this one
    END;
END $$;

-- Has the rest of the transaction publish with this causation-id, unless a C handler is running. The
-- ids of those messages derive from a new version 7 UUID: see txbox.next_derived_id().
CREATE OR REPLACE FUNCTION txbox.set_received_cause(message_id bytea) RETURNS text
LANGUAGE sql
RETURN CASE WHEN coalesce(current_setting('txbox.cause', true), '') ~ '^$|"is_received"' THEN set_config(
    'txbox.cause',
    (lpad(to_hex((date_part('epoch', clock_timestamp()) * 1000)::bigint), 12, '0')
     || '7' || substr(gen_random_uuid()::text, 16))::uuid::text
    || jsonb_build_object('is_received', true, 'causation-id',
                          CASE WHEN length(message_id) <= 1024 THEN encode(message_id, 'escape') END)::text,
    true) END;

-- A message that a handler published has no digest, because the handler may put a different time in
-- it when it runs again after a restore. The pattern is that of core/base/derived_id.c.
CREATE OR REPLACE FUNCTION txbox.sql_digest(message_id bytea, payload bytea) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN encode(message_id, 'escape') !~ '^[0-9a-f]{8}-[0-9a-f]{4}-87b[0-9a-f]-[0-9a-f]{4}-[0-9a-f]{12}$'
            THEN ('x' || encode(substr(sha256(payload), 1, 8), 'hex'))::bit(64)::bigint END;

-- Under SERIALIZABLE, whatever a call reads can make it fail with a call for another id. So it
-- inserts before it looks, and only some calls see to expiry.
CREATE OR REPLACE FUNCTION txbox.receive_bytes(consumer_name text, its_topic bytea, message_id bytea,
                                               payload bytea) RETURNS text
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    its_digest bigint := txbox.sql_digest(message_id, payload);
    owner_id int;
    its_scope int;
    may_be_claimed boolean;
    stored txbox.claim;
BEGIN
    IF (consumer_name COLLATE "C" ~ '^[a-zA-Z0-9._-]+$' AND length(consumer_name) <= 200) IS NOT TRUE THEN
        PERFORM txbox.refuse('consumer must be 1 to 200 letters, digits, dots, dashes or underscores');
    ELSIF coalesce(its_topic, '') = '' THEN
        PERFORM txbox.refuse('topic is NULL or empty');
    ELSIF coalesce(message_id, '') = '' THEN
        PERFORM txbox.refuse('id is NULL or empty', 'Give the id that the sender repeats with the message');
    END IF;

    SELECT owner.id, its.id, legacy.id IS NOT NULL INTO owner_id, its_scope, may_be_claimed
    FROM txbox.owner
    LEFT JOIN txbox.claim_scope its ON its.owner = owner.id AND its.topic = txbox.short_id(its_topic)
    LEFT JOIN txbox.claim_scope legacy ON legacy.owner = owner.id AND legacy.topic IS NULL
    WHERE kind = 'consumer' AND name = consumer_name;
    owner_id := coalesce(owner_id, txbox.owner_id('consumer', consumer_name));
    IF its_scope IS NULL OR current_setting('transaction_isolation') <> 'serializable'
       OR random() < 1.0 / 64 THEN
        PERFORM txbox.maintain_external_consumer(owner_id, consumer_name);
    END IF;
    its_scope := coalesce(its_scope, txbox.topic_scope(owner_id, its_topic));
    PERFORM txbox.set_received_cause(message_id), txbox.commit_durably();

    LOOP
        IF may_be_claimed THEN
            SELECT * INTO stored FROM txbox.claim_of(owner_id, its_topic, message_id);
            EXIT WHEN FOUND;
        END IF;
        INSERT INTO txbox.claim (scope, id, sql_digest)
        VALUES (its_scope, txbox.claim_id(message_id), its_digest) ON CONFLICT DO NOTHING;
        IF FOUND THEN
            RETURN 'new';
        END IF;
        may_be_claimed := true;
    END LOOP;
    -- A duplicate is acked, so its earlier claim must be safely on disk first.
    PERFORM txbox.flush_commits();
    RETURN CASE WHEN stored.sql_digest <> its_digest THEN 'conflict' ELSE 'duplicate' END;
END $$;

-- PostgreSQL picks text for an id of no type, and the first of these for a payload of no type.
CREATE OR REPLACE FUNCTION txbox.receive(consumer text, topic text, id anycompatible,
                                         payload text DEFAULT NULL)
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN txbox.receive(consumer, topic, id, txbox.payload_bytes(payload));
END $$;

CREATE OR REPLACE FUNCTION txbox.receive(consumer text, topic text, id anycompatible, payload anyelement)
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN txbox.receive_bytes(consumer, convert_to(topic, 'UTF8'),
                               CASE WHEN pg_typeof(id) = 'bytea'::regtype THEN id::text::bytea
                                    ELSE convert_to(id::text, 'UTF8') END,
                               txbox.payload_bytes(payload));
END $$;
