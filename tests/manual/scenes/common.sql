-- What every page's samples take for granted. PAGE.sql adds to it for PAGE.md.

CREATE TABLE orders (id text PRIMARY KEY);

SELECT txbox.publish(topic => 'orders', payload => '{}', id => '01a2cfb2-2002-7fac-b6cf-3592c8366334');

INSERT INTO txbox.consumer (owner, topics, claim_retention)
VALUES (txbox.owner_id('consumer', 'billing'), '{orders}', '15 days');
