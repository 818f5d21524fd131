-- A table in a publication can be updated only if it has a replica identity, and the outbox is
-- updated after a restore. It has no unique index; whole rows cost an insert nothing.
ALTER TABLE txbox.outbox REPLICA IDENTITY FULL;
ALTER TABLE txbox.outbox_0 REPLICA IDENTITY FULL;
ALTER TABLE txbox.outbox_1 REPLICA IDENTITY FULL;
ALTER TABLE txbox.outbox_2 REPLICA IDENTITY FULL;
ALTER TABLE txbox.outbox_3 REPLICA IDENTITY FULL;
