CREATE FUNCTION put(key bigint, payload text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM txbox.publish('bench', key::text, payload);
END $$;
