-- What each duty may do. Every table, view, sequence and SECURITY DEFINER function has a row.
--
-- r SELECT, a INSERT, w UPDATE, d DELETE, U USAGE, X EXECUTE, as psql shows them.

DELETE FROM txbox.access;
INSERT INTO txbox.access VALUES
--   object               writer relay   consumer operator
    ('migration',          '',   'r',    'r',     'r'),
    ('code',               '',   'r',    'r',     'r'),
    ('access',             '',   '',     '',      'r'),
    ('duty_privileges',    '',   'r',    'r',     'r'),
    ('grantee',            '',   '',     '',      'r'),
    ('grant',              '',   '',     '',      ''),
    ('revoke',             '',   '',     '',      ''),
    ('apply_grants',       '',   '',     '',      ''),
    ('renew_grants',       '',   '',     '',      ''),

    ('publish',            'X',  '',     'X',     ''),
    ('command_begin',      'X',  '',     '',      ''),
    ('command_finish',     'X',  '',     '',      ''),
    ('command_release',    'X',  '',     '',      ''),
    ('command',            '',   '',     '',      ''),

    ('outbox',             '',   'r',    '',      'r'),
    ('outbox_seq',         '',   '',     '',      'r'),
    ('outbox_head',        '',   'r',    '',      'r'),
    ('collisions',         '',   '',     '',      ''),
    ('flush_mark',         '',   'w',    '',      ''),
    ('route',              '',   'r',    '',      'rawd'),
    ('past_filter',        '',   'r',    '',      'rawd'),
    ('position',           '',   'rw',   '',      'raw'),
    ('lease',              '',   'rw',   '',      'raw'),
    ('term',               '',   'rad',  '',      'rd'),
    ('segment',            '',   'r',    '',      'rw'),
    ('routes',             '',   'r',    '',      'r'),
    ('segments',           '',   '',     '',      'r'),
    ('segment_locks',      '',   '',     '',      'r'),
    ('space',              '',   'r',    '',      'r'),
    ('purged_row',         '',   '',     '',      'rd'),
    ('messages',           '',   '',     '',      'r'),
    ('consumed',           '',   '',     '',      'r'),
    ('note_purged_row',    '',   '',     '',      ''),
    ('require_own_broker', '',   'X',    '',      ''),
    ('recover_positions',  '',   'X',    '',      'X'),
    ('reclaim',            '',   'X',    '',      ''),
    ('reclaim_segment',    '',   '',     '',      ''),
    ('repair_sequences',   '',   '',     '',      ''),
    ('catch_up_sequences', '',   'X',    'X',     'X'),

    ('owner',              '',   'r',    'ra',    'ra'),
    ('parked',             '',   'rawd', 'rawd',  'rawd'),
    ('parked_number',      '',   'U',    'U',     'U'),
    ('held_key',           '',   'rawd', 'rawd',  'rawd'),

    ('consumer',           '',   'r',    'raw',   'r'),
    ('claim',              '',   '',     'rawd',  'raw'),
    ('claim_scope',        '',   '',     'rad',   'ra'),
    ('mark',               '',   '',     'rawd',  'r'),
    ('call',               '',   '',     'rawd',  'r'),
    ('legacy_key',         '',   '',     'rad',   'r'),
    ('bucket',             '',   '',     'rawd',  'r'),

    ('instance',           '',   'rawd', 'rawd',  'r'),
    ('instances',          '',   'r',    'r',     'r'),
    ('instance_metrics',   '',   '',     '',      'r'),
    ('throughput',         '',   '',     '',      'r'),
    ('settings_version',   '',   'r',    'r',     'ra'),

    ('dead_letter',        '',   'r',    'r',     'r'),
    ('queued_letter',      '',   '',     '',      'r'),
    ('audit',              '',   '',     '',      'raw'),
    ('replay',             '',   '',     '',      'raw'),
    ('replay_batch',       '',   '',     '',      'rawd'),

    ('retire_consumer',    '',   '',     '',      'X'),
    ('forget_consumer',    '',   '',     '',      'X');

DO $$ BEGIN PERFORM txbox.renew_grants(); END $$;
