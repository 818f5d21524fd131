INSERT INTO txbox.parked (number, owner, state, failed_at, attempts, reason, error, size,
                          topic, id, payload)
VALUES (4812, txbox.owner_id('consumer', 'billing'), 'dead', now(), 1, 'rejected', 'no customer', 2,
        'orders', 'order-42-placed', '{}');
