-- Counts the commits that may have overtaken an open transaction: see code/commit_order.sql.
CREATE SEQUENCE txbox.collisions CACHE 1;

-- That count when the message was published. NULL if another transaction had its key, or the count
-- had not begun.
ALTER TABLE txbox.outbox ADD COLUMN collisions bigint;
