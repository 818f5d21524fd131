-- What the manual's samples take for granted.

CREATE TABLE orders (id text PRIMARY KEY);

CREATE TABLE outbox_event (id uuid PRIMARY KEY, aggregate_type text, aggregate_id text,
                           event_type text, payload jsonb, published boolean, created_at timestamptz);
CREATE TABLE outbox (id uuid PRIMARY KEY, aggregatetype text, aggregateid text, type text,
                     payload jsonb);
CREATE SCHEMA app;
CREATE TABLE app.mail (id bigint PRIMARY KEY, user_id text, body text, status text);

SELECT txbox.publish(topic => 'orders', payload => '{}', id => '01a2cfb2-2002-7fac-b6cf-3592c8366334');

INSERT INTO txbox.consumer (owner, topics, claim_retention)
VALUES (txbox.owner_id('consumer', 'billing'), '{orders}', '15 days');

INSERT INTO txbox.parked (number, owner, state, failed_at, attempts, reason, error, size,
                          topic, id, payload)
VALUES (4812, txbox.owner_id('consumer', 'billing'), 'dead', now(), 1, 'rejected', 'no customer', 2,
        'orders', 'order-42-placed', '{}');
