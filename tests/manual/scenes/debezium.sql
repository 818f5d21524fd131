CREATE TABLE outbox_event (id uuid PRIMARY KEY, aggregate_type text, aggregate_id text,
                           event_type text, payload jsonb, published boolean, created_at timestamptz);
CREATE TABLE outbox (id uuid PRIMARY KEY, aggregatetype text, aggregateid text, type text,
                     payload jsonb);
CREATE SCHEMA app;
CREATE TABLE app.mail (id bigint PRIMARY KEY, user_id text, body text, status text);
