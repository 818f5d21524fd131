"""This txbox beside the last release, which scripts/dev/bench.sh builds."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from .consumer_runs import APPLIED, stop, verify
from .contest import Entrant, Goal
from .measure import drain
from .relay_runs import backlog, put_next, writers
from .relays import Relay
from .rig import TOOL, Figures, Load, Rig, Settings, running, wait_until
from .topic import Topic

SUBSCRIBING_S = 2  # the release misses what is sent before its queues exist


class Current(Relay):
    name = "txbox"
    tool = TOOL


class Released(Current):
    name = "0.1.0"
    program = "build/bench/release/txbox"
    tool = "build/bench/release/bench/bench_tool"


def consume(version: Current, rig: Rig, load: Load, settings: Settings) -> Figures:
    """A backlog that the relay has sent, so with its stamps, and in the consumer's own queues."""
    topic = Topic(rig, load, f"bench{next(rig.serial)}")
    command = topic.command("consume", {"name": f"{topic.name}c", "handler": "update"})
    with version.backlog(rig, replace(load, count=0), {}) as db, topic.empty():
        db.load("consumer", keys=load.keys)
        db.sql(db.sql("SELECT pg_get_functiondef('put'::regproc)").replace("bench", topic.name))
        consumer = partial(running, version.tool, *command[1:], env=rig.txbox_settings(db, load))
        with version.started(rig, db, load, {}):
            with consumer() as process:
                time.sleep(SUBSCRIBING_S)
                db.sql(put_next(db, load, 1))
                wait_until("the first message", lambda: db.sql(APPLIED))
                stop(process)
            db.sql(f"CALL fill({load.count - 1}, {load.keys}, {load.size})")
            wait_until("the relay", lambda: db.sql("SELECT backlog = 0 FROM txbox.routes"))
        db.sql("VACUUM ANALYZE account, txbox.outbox", "CHECKPOINT")
        with db.connect() as connection, consumer() as process:
            figures = drain(lambda: int(connection.execute(APPLIED).fetchall()[0][0]) - 1,
                            load.count - 1, process.pid)
            stop(process)
        verify(db, load)
    return figures


def goal(name: str, run: Callable[..., Figures], load: Load, **settings: bool) -> Goal:
    ours, theirs = (Entrant(version.name, partial(run, version), load, [settings])
                    for version in (Current(), Released()))
    return Goal(f"{name}_vs_release", ours, [theirs], 0.9)


BESIDE_RELEASE = [goal("relay_kafka", backlog, Load(1_000_000)),
                  goal("relay_rabbitmq", backlog, Load(100_000, "rabbitmq")),
                  goal("publish", writers, Load(30_000), update=True),
                  goal("publish_alone", writers, Load(30_000), update=False),
                  goal("consume_kafka", consume, Load(300_000)),
                  goal("consume_rabbitmq", consume, Load(100_000, "rabbitmq"))]
