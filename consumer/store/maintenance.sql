-- name: report_behind
UPDATE txbox.consumer
SET behind_until = txbox.keep_claims_until(claim_retention)
WHERE owner = (SELECT owner FROM txbox.consumer WHERE owner = $1 FOR UPDATE SKIP LOCKED);

-- name: end_lapsed_leases
SELECT txbox.begin_transaction($1, $2, '2s'), txbox.end_lapsed_leases($3)
WHERE EXISTS (SELECT FROM txbox.retry_lease WHERE owner = $3);
