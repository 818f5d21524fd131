-- name: plan_reset
SELECT txbox.plan_reset($1, $2, txbox.start_of($3), $4);

-- name: reset_consumer
SELECT txbox.reset_consumer($1, $2, txbox.start_of($3), $4, $5, $6, $7);

-- name: reset_claims
SELECT claims, next_scope, next_id FROM txbox.reset_claims($1, $2, $3, $4);
