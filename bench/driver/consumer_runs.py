"""One run of a consumer."""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from typing import ContextManager

from .measure import cpu_seconds, drain, peak_mib, percentiles
from .relay_runs import put_next, write_steadily
from .relays import Relay
from .rig import (APPLICATION_NAME, TXBOX, Database, Failure, Figures, Load, Process, Rig, Settings,
                  run, running, texts_in, wait_until)
from .topic import Topic

APPLIED = "SELECT sum(applied)::bigint FROM account"
CONNECTIONS = ("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
               f" AND backend_type = 'client backend' AND application_name <> '{APPLICATION_NAME}'")
CONNECTIONS_MAX, MEMORY_MAX_MIB = 8, 200
IDLE_S = 10
JOINING_S = 4


def accounts(rig: Rig, load: Load, wal_level: str = "replica") -> ContextManager[Database]:
    def make(db: Database) -> None:
        db.migrate()
        db.load("consumer", keys=load.keys)
        if load.old_claims > 0:
            db.load("claims", claims=load.old_claims)
        db.sql("VACUUM ANALYZE account")

    recipe = ("accounts", texts_in("schema"), load.keys, load.old_claims)
    return rig.copy(rig.prepared(recipe, make, wal_level), load)


def full_topic(rig: Rig, load: Load) -> ContextManager[Topic]:
    """Reading empties a queue, but leaves a Kafka topic for the next run."""
    @contextmanager
    def filled() -> Iterator[Topic]:
        topic = Topic(rig, load, f"bench{next(rig.serial)}")
        with topic.empty() as depth:
            topic.fill(depth)
            yield topic

    return nullcontext(rig.shared(load, filled)) if load.broker == "kafka" else filled()


def verify(db: Database, load: Load) -> None:
    expected = f"({load.count} - id + {load.keys - 1}) / {load.keys}"
    if db.sql(f"SELECT count(*) FROM account WHERE NOT in_order OR applied <> {expected}"):
        raise Failure("a message was lost, applied twice, or applied out of its key's order")


def apply_all(db: Database, load: Load, process: Process) -> Figures:
    connections = []
    with db.connect() as connection:
        def applied() -> int:
            time.sleep(load.keys / 1e6)  # so that summing many rows takes little of the machine
            total, opened = connection.execute(f"SELECT ({APPLIED}), ({CONNECTIONS})").fetchall()[0]
            connections.append(opened)
            return int(total)
        figures = drain(applied, load.count, process.pid)
    verify(db, load)
    return figures | {"peak_connections": max(connections)}


def consumer(rig: Rig, db: Database, topic: Topic, settings: Settings) -> ContextManager[Process]:
    """It has its database's name, which is new for each run, so that no offset is remembered."""
    queue = {"TXBOX_RABBITMQ_DECLARE": "false", "TXBOX_RABBITMQ_QUEUE": topic.name}
    # The old claims were made before the consumer and the topic had their names.
    db.sql(f"UPDATE txbox.owner SET name = '{db.name}' WHERE name = 'bench'",
           f"UPDATE txbox.claim_scope SET topic = '{topic.name}' WHERE topic = 'bench'")
    return running(*topic.command("consume", {"name": db.name, "handler": "update", **settings}),
                   env={**rig.txbox_settings(db, topic.load),
                        **(queue if topic.load.broker == "rabbitmq" else {})})


def stop(process: Process) -> None:
    """One that is killed keeps its place in Kafka's group, and its successor would wait for it."""
    process.terminate()
    process.wait()


def txbox(rig: Rig, load: Load, settings: Settings) -> Figures:
    with (full_topic(rig, load) as topic, accounts(rig, load) as db,
          consumer(rig, db, topic, settings) as process):
        return apply_all(db, load, process)


def instances(rig: Rig, load: Load, settings: Settings) -> Figures:
    """They are paused until all have joined, so that no rebalance is timed."""
    with full_topic(rig, load) as topic, accounts(rig, load) as db, ExitStack() as stack:
        run(TXBOX, "pause", env={"TXBOX_DATABASE_URL": db.url})
        processes = [stack.enter_context(consumer(rig, db, topic, settings))
                     for _ in range(settings["instances"])]
        time.sleep(JOINING_S)
        run(TXBOX, "resume", env={"TXBOX_DATABASE_URL": db.url})
        figures = apply_all(db, load, processes[0])
    return figures


def txbox_within_bounds(rig: Rig, load: Load, settings: Settings) -> Figures:
    figures = txbox(rig, load, settings)
    if figures["peak_connections"] > CONNECTIONS_MAX or figures["peak_mib"] > MEMORY_MAX_MIB:
        raise Failure(f"txbox may take {CONNECTIONS_MAX} connections and {MEMORY_MAX_MIB} MiB,"
                      f" but: {figures}")
    return figures


def textbook(rig: Rig, load: Load, settings: Settings) -> Figures:
    with (full_topic(rig, load) as topic, accounts(rig, load) as db,
          running(*topic.command("textbook", {"database": db.url, **settings})) as process):
        return apply_all(db, load, process)


def statements(rig: Rig, load: Load, settings: Settings) -> Figures:
    with accounts(rig, load) as db:
        arguments = {"database": db.url, "batch": False, "resets": False, **settings}
        with running(*Topic(rig, load).command("statements", arguments)) as process:
            return apply_all(db, load, process)


def inbox(rig: Rig, load: Load, settings: Settings) -> Figures:
    listener = settings["listener"]
    with accounts(rig, load, "logical" if listener == "replication" else "replica") as db:
        try:
            with running("node", "build/bench/inbox/inbox.js", db.url, load.count, load.keys,
                         listener, json.dumps(settings)) as process:
                return apply_all(db, load, process)
        finally:
            db.drop_slot("inbox")


def replay(rig: Rig, load: Load, settings: Settings) -> Figures:
    """Each key's first message is a dead letter, and the rest wait behind it."""
    with full_topic(rig, load) as topic, accounts(rig, load) as db:
        with (consumer(rig, db, topic, {"handler": "rejecting"}) as process,
              db.connect() as connection):
            parked = "SELECT coalesce(max(number), 0) FROM txbox.parked"
            parking = drain(lambda: int(connection.execute(parked).fetchall()[0][0]), load.count,
                            process.pid)
            stop(process)
        run(TXBOX, "dlq", "replay", "--consumer", db.name, "--yes",
            env={"TXBOX_DATABASE_URL": db.url})
        with consumer(rig, db, topic, settings) as process:
            figures = apply_all(db, load, process)
            stop(process)
    return figures | {"parked_per_second": parking["per_second"]}


@contextmanager
def whole_path(rig: Rig, load: Load) -> Iterator[tuple[Database, Database, int, int]]:
    """A relay and a consumer that have carried one message: their databases, and their ids."""
    relay, topic = Relay(), Topic(rig, load)
    with (relay.backlog(rig, replace(load, count=0), {}) as outbox, accounts(rig, load) as db,
          topic.empty(), relay.started(rig, outbox, load, {}) as relay_pid,
          consumer(rig, db, topic, {"handler": "timed"}) as process):
        outbox.sql(put_next(outbox, load, 1))
        wait_until("the first message", lambda: db.sql(APPLIED))
        yield outbox, db, relay_pid, process.pid
        stop(process)


def end_to_end(rig: Rig, load: Load, settings: Settings) -> Figures:
    """From the writer's last statement to the handler's first."""
    with whole_path(rig, load) as (outbox, db, _, _):
        write_steadily(outbox, load)
        wait_until("the messages", lambda: db.sql(APPLIED) >= load.count)
        verify(db, load)
        return percentiles(db.sql("SELECT array_agg(delay_us ORDER BY n) FROM arrival"))


def idle(rig: Rig, load: Load, settings: Settings) -> Figures:
    """In percent of one core."""
    backends = ("SELECT array_agg(pid) FROM pg_stat_activity"
                " WHERE application_name LIKE 'txbox%' AND datname = current_database()")
    with whole_path(rig, load) as (outbox, db, relay_pid, consumer_pid):
        groups = {"relay": [relay_pid], "relay_backends": outbox.sql(backends),
                  "consumer": [consumer_pid], "consumer_backends": db.sql(backends)}

        def spent() -> Figures:
            return {name: sum(map(cpu_seconds, pids)) for name, pids in groups.items()}

        before = spent()
        time.sleep(IDLE_S)
        shares = {name: (cpu - before[name]) * 100 / IDLE_S for name, cpu in spent().items()}
        return shares | {"cpu_percent": sum(shares.values()), "relay_mib": peak_mib(relay_pid),
                         "consumer_mib": peak_mib(consumer_pid)}
