-- name: grant
SELECT txbox.grant($1, lower(trim(duty))) FROM regexp_split_to_table($2, ',') duty;

-- name: revoke
SELECT txbox.revoke($1, lower(trim(duty))) FROM regexp_split_to_table($2, ',') duty;
