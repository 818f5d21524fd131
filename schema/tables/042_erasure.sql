-- Erasing a key's messages: see schema/code/erasure.sql.

-- True if the message was erased before it was applied, false if afterwards, and NULL if it was not erased.
ALTER TABLE txbox.claim ADD erased boolean;

-- Whose payload an edit replaced. The dead letter that knew is gone once it has been replayed.
ALTER TABLE txbox.audit ADD edited_topic bytea, ADD edited_key bytea;
UPDATE txbox.audit SET edited_topic = topic, edited_key = key FROM txbox.parked WHERE number = edited_letter;

-- The transaction that stored the response, as txbox.outbox has that of a message. NULL if it ran under 0.1.
ALTER TABLE txbox.command ADD finished_by xid8;
