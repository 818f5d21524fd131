-- name: withhold
SELECT txbox.withhold($1, $2, $3, $4, $5::text[], $6::bigint[], $7::bytea[], $8::bytea[], $9::bytea[],
                      $10::bytea[], $11::bytea[]);

-- name: restore_withheld
-- A stream's next rows after number $5: at most 512, or about a megabyte.
SELECT number, stamp, topic, key, id, type, headers, payload, published_at
FROM (SELECT *, sum(size) OVER (ORDER BY number) - size AS before FROM txbox.withheld
      WHERE (owner, topic, origin, stream) = ($1, $2, $3, $4) AND number > $5
      ORDER BY number LIMIT 512) page
WHERE before < 1048576 ORDER BY number;
