INSERT INTO txbox.subscription (owner, topic) SELECT owner, unnest(topics) FROM txbox.consumer;
