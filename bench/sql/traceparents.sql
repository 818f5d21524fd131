-- As a traced service publishes: no two messages have the same headers.
CREATE OR REPLACE FUNCTION put(key bigint, payload text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM txbox.publish('bench', key::text, payload, 'order.placed', jsonb_build_object(
        'content-type', 'application/json',
        'traceparent', format('00-%s-%s-01', md5(payload), right(md5(payload), 16))));
END $$;
