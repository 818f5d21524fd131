"""One run of a relay, or of the writers in front of it."""

import re
import time
from contextlib import ExitStack
from dataclasses import replace
from tempfile import NamedTemporaryFile

from .measure import drain, percentiles
from .relays import Relay
from .rig import Database, Failure, Figures, Load, Rig, Settings, run, running, wait_until
from .topic import Topic

WRITES_PER_SECOND_MAX = 1000
PAYLOAD_HEAD_SIZE = 28


def drain_from(db: Database, relay: Relay, rig: Rig, load: Load, settings: Settings) -> Figures:
    topic = Topic(rig, load)
    with topic.empty() as depth:
        with relay.started(rig, db, load, settings) as pid:
            figures = drain(depth, load.count, pid)
        topic.verify()
    return figures


def backlog(relay: Relay, rig: Rig, load: Load, settings: Settings) -> Figures:
    with relay.backlog(rig, load, settings) as db:
        return drain_from(db, relay, rig, load, settings)


def fresh_backlog(rig: Rig, load: Load, settings: Settings) -> Figures:
    """Written just now. If `pinned`, an older snapshot and an older writer stay open throughout."""
    relay = Relay()
    with relay.backlog(rig, replace(load, count=0), {}) as db, ExitStack() as stack:
        if settings["pinned"]:
            for script in ("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM orders",
                           "BEGIN; SELECT txbox.publish('bench', 'slow', 'never committed')"):
                connection = db.connect()
                stack.callback(connection.close)
                connection.execute(script)
        db.sql(f"CALL fill({load.count}, {load.keys}, {load.size})", "CHECKPOINT")
        figures = drain_from(db, relay, rig, load, {})
    return figures


def bare_producer(rig: Rig, load: Load, settings: Settings) -> Figures:
    topic = Topic(rig, load)
    with topic.empty() as depth:
        with running(*topic.command("produce", {"linger": 5, **settings})) as producer:
            figures = drain(depth, load.count, producer.pid)
        topic.verify()
    return figures


def pgbench(db: Database, script: str, *options: str) -> float:
    """Transactions a second."""
    with NamedTemporaryFile("w") as file:
        print(script, file=file, flush=True)
        report = run("pgbench", "--no-vacuum", "--protocol=prepared", f"--file={file.name}",
                     *options, db.url)
    return float(re.findall(r"tps = ([\d.]+)", report)[0])


def put_next(db: Database, load: Load, count: int) -> str:
    filler = db.sql(f"SELECT noise({load.size - PAYLOAD_HEAD_SIZE})")
    return f"SELECT put_next({count}, {load.keys}, '{filler}')"


def write_steadily(db: Database, load: Load) -> None:
    """The rest of the messages, on a Poisson schedule that does not wait for their delivery."""
    together = max(load.per_second // WRITES_PER_SECOND_MAX, 1)
    writes, odd = divmod(load.count - 1, together)
    db.sql(put_next(db, load, odd))
    pgbench(db, put_next(db, load, together), f"--rate={load.per_second // together}",
            f"--transactions={writes}")


def latency(relay: Relay, rig: Rig, load: Load, settings: Settings) -> Figures:
    """From the writer's last statement, so with its commit, to a reader of the broker."""
    topic = Topic(rig, load)
    with (relay.backlog(rig, replace(load, count=0), settings) as db, topic.empty() as depth,
          relay.started(rig, db, load, settings)):
        db.sql(put_next(db, load, 1))
        wait_until("the first message", depth)
        with running(*topic.command("verify", {"timed": True})) as reader:
            time.sleep(0.3)
            write_steadily(db, load)
            delays_us = reader.communicate()[0].split()
            if reader.returncode != 0:
                raise Failure("the messages did not all arrive in order")
    return percentiles(list(map(int, delays_us)))


def writers(relay: Relay, rig: Rig, load: Load, settings: Settings) -> Figures:
    """Four writers add a message each transaction; with `update`, after changing a row."""
    table, statement = {
        "txbox": ("txbox.outbox", "SELECT txbox.publish('bench', :key::text, :payload::text);"),
        "classic": ("outbox", "INSERT INTO outbox (topic, key, payload)"
                              " VALUES ('bench', :key, :payload);"),
    }[relay.outbox]
    if settings["update"]:
        statement = ("BEGIN;\nUPDATE orders SET version = version + 1 WHERE id = :key;\n"
                     f"{statement}\nCOMMIT;")
    each = load.count // 4
    with relay.backlog(rig, replace(load, count=0), {}) as db:
        rate = pgbench(db, f"\\set key random(1, {load.keys})\n{statement}", "--client=4",
                       f"--transactions={each}",
                       f"--define=payload={db.sql(f'SELECT noise({load.size})')}")
        if db.sql(f"SELECT count(*) FROM {table}") != 4 * each:
            raise Failure("the outbox lacks some of the messages")
    return {"per_second": rate}
