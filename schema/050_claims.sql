-- Claims: the ids that each consumer has applied or parked.

-- What an id is claimed under. An index entry has a size limit, so a long id ends in its hash.
CREATE FUNCTION txbox.claim_id(id bytea) RETURNS bytea
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN length(id) < 256 THEN id ELSE substr(id, 1, 224) || sha256(id) END;

CREATE TABLE txbox.claim (
    claimed_at timestamptz NOT NULL DEFAULT now(),
    digest bigint,  -- of the payload; NULL matches any
    owner int,
    id bytea,
    PRIMARY KEY (owner, id)
);
