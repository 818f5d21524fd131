// Fills pg-transactional-outbox's inbox and then applies it. No broker is in its way.
//
//   node inbox.js DATABASE_URL COUNT KEYS polling|replication SETTINGS_AS_JSON
import process from "node:process";
import pg from "pg";
import inbox from "pg-transactional-outbox";

const [connectionString, count, keys, listener, overrides] = process.argv.slice(2);
const { connections, ...tuning } = JSON.parse(overrides);

/** @type {inbox.DatabasePollingSetupConfig & inbox.DatabaseReplicationSetupConfig} */
const names = {
  outboxOrInbox: "inbox",
  database: "",
  schema: "public",
  table: "inbox",
  listenerRole: "postgres",
  nextMessagesName: "next_inbox_messages",
  publication: "inbox",
  replicationSlot: "inbox",
};

async function fill() {
  const db = new pg.Client({ connectionString });
  const setup = inbox.DatabaseSetup;
  await db.connect();
  await db.query(setup.dropAndCreateTable(names));
  if (listener === "polling") {
    await db.query(setup.createPollingFunction(names) + setup.setupPollingIndexes(names));
  } else {
    await db.query(setup.setupReplicationCore(names));
    await db.query(setup.setupReplicationSlot(names));
  }
  await db.query(
    `INSERT INTO inbox (id, aggregate_type, aggregate_id, message_type, segment, payload, created_at)
     SELECT gen_random_uuid(), 'account', n % $2, 'apply', n % $2,
            jsonb_build_object('n', n, 'text', repeat(md5(n::text), 7)),
            now() - ($1 - n) * interval '1 ms'
     FROM generate_series(0, $1 - 1) n`,
    [count, keys],
  );
  await db.query("VACUUM ANALYZE inbox");
  await db.end();
}

/** @type {inbox.GeneralMessageHandler} */
const handler = {
  async handle(message, client) {
    const { n } = /** @type {{n: number}} */ (message.payload);
    await client.query({
      name: "apply",
      text: `UPDATE account SET applied = applied + 1, in_order = in_order AND last < $2, last = $2
             WHERE id = $1`,
      values: [message.aggregateId, n],
    });
  },
};

const config = {
  outboxOrInbox: names.outboxOrInbox,
  dbListenerConfig: { connectionString },
  dbHandlerConfig: { connectionString, max: connections },
  settings: {
    dbSchema: names.schema,
    dbTable: names.table,
    dbPublication: names.publication,
    dbReplicationSlot: names.replicationSlot,
    nextMessagesFunctionName: names.nextMessagesName,
    enableMaxAttemptsProtection: true,
    enablePoisonousMessageProtection: true,
    ...tuning,
  },
};

await fill();
if (listener === "polling") {
  // Its own strategy starts with as many batches of one as a batch is long.
  const batchSizeStrategy = async () => tuning.nextMessagesBatchSize ?? 5;
  inbox.initializePollingMessageListener(config, handler, inbox.getDisabledLogger(), {
    batchSizeStrategy,
    // Otherwise it abandons a message whose row it twice finds locked by its own poll.
    messageRetryStrategy: () => true,
  });
} else {
  inbox.initializeReplicationMessageListener(config, handler, inbox.getDisabledLogger(), {
    concurrencyStrategy: inbox.createReplicationSegmentMutexConcurrencyController(),
  });
}
