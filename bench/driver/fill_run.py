"""Filling a gap from another database's outbox."""

import time
from dataclasses import replace

from .consumer_runs import accounts, apply_all, consumer, stop
from .relay_runs import put_next
from .relays import Relay
from .rig import TXBOX, Figures, Load, Rig, Settings, run, wait_until
from .topic import Topic

PARTITIONS = 8


def gap_fill(rig: Rig, load: Load, settings: Settings) -> Figures:
    """The topic is made anew before the consumer has read any of it. The rate counts the copy."""
    relay, topic = Relay(), Topic(rig, load)
    whole = replace(load, count=load.count + load.keys)
    with relay.backlog(rig, load, {}) as outbox, accounts(rig, load) as db:
        def has_all(table: str) -> bool:
            return bool(db.sql(f"SELECT count(*) = {PARTITIONS} FROM txbox.{table}"))

        with topic.empty():
            with consumer(rig, db, topic, {}) as process:
                wait_until("the consumer's positions", lambda: has_all("kafka_offset"))
                stop(process)
            with relay.started(rig, outbox, load, {}):
                wait_until("the relay", lambda: outbox.sql("SELECT backlog = 0 FROM txbox.routes"))
        with (topic.empty(), relay.started(rig, outbox, load, {}),
              consumer(rig, db, topic, {}) as process):
            outbox.sql(put_next(outbox, load, load.keys))
            wait_until("the gaps", lambda: has_all("gaps"))
            start = time.monotonic()
            run(TXBOX, "gap", "fill", "--consumer", db.name, "--from", outbox.url,
                env={"TXBOX_DATABASE_URL": db.url})
            copied = time.monotonic()
            figures = apply_all(db, whole, process)
            seconds = time.monotonic() - start
            stop(process)
    return figures | {"per_second": load.count / seconds, "seconds": seconds,
                      "copy_seconds": copied - start}
