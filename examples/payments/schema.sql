CREATE TABLE payment (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    account text NOT NULL,
    cents bigint NOT NULL CHECK (cents > 0),
    currency text NOT NULL,
    state text NOT NULL DEFAULT 'requested'
        CHECK (state IN ('requested', 'approved', 'declined', 'charged')),
    euro_rate numeric,  -- for reports; NULL if none was to be had
    receipt text
);

CREATE TABLE cached_rate (
    currency text PRIMARY KEY,
    euro_rate numeric NOT NULL,
    fetched_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE quota (
    account text PRIMARY KEY,
    used int NOT NULL,
    resets_at timestamptz NOT NULL
);

-- Counts a request against the account's ten a minute. Returns the seconds to wait, or 0.
CREATE FUNCTION use_quota(text) RETURNS int
LANGUAGE sql AS $$
    DELETE FROM quota WHERE account = $1 AND resets_at <= now();

    INSERT INTO quota VALUES ($1, 1, now() + interval '1 minute')
    ON CONFLICT (account) DO UPDATE SET used = quota.used + 1
    RETURNING CASE WHEN used > 10 THEN ceil(extract(epoch FROM resets_at - now())) ELSE 0 END;
$$;
