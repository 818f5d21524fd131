-- What handlers write to. `in_order` turns false at a repeat or a swap.
CREATE TABLE account (
    id bigint PRIMARY KEY,
    applied bigint NOT NULL DEFAULT 0,
    last bigint NOT NULL DEFAULT -1,
    in_order boolean NOT NULL DEFAULT true
) WITH (fillfactor = 50);
INSERT INTO account SELECT generate_series(0, :keys - 1);

CREATE TABLE tally (id bigint PRIMARY KEY, total bigint NOT NULL DEFAULT 0);
INSERT INTO tally SELECT generate_series(0, 9);

CREATE TABLE arrival (n bigint, delay_us bigint);

-- The peers' record of ids.
CREATE TABLE processed (id uuid PRIMARY KEY, processed_at timestamptz NOT NULL DEFAULT now());

-- Where the database's limit makes its claims.
CREATE TABLE claim (LIKE txbox.claim INCLUDING ALL);
