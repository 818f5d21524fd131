-- Old claims of the consumer "bench". Ids that rise come after all of them, and random ones among them.
SELECT txbox.topic_scope(txbox.owner_id('consumer', 'bench'), 'bench') AS scope \gset
INSERT INTO txbox.claim (scope, id, digest)
SELECT :scope, txbox.claim_id((lpad(to_hex(n * (x'efffffff'::bigint / :claims)), 8, '0')
                               || '-0000-7000-9000-000000000000')::bytea), n
FROM generate_series(1, :claims::bigint) n;
