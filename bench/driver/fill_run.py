"""Filling a gap from another database's outbox."""

from dataclasses import replace

from .consumer_runs import APPLIED, accounts, consumer, stop, verify
from .measure import drain
from .relay_runs import put_next
from .relays import Relay
from .rig import TXBOX, Figures, Load, Rig, Settings, running, wait_until
from .topic import Topic


def gap_fill(rig: Rig, load: Load, settings: Settings) -> Figures:
    """The topic is made anew when the consumer has only just begun."""
    relay, topic = Relay(), Topic(rig, load)
    whole = replace(load, count=load.count + load.keys)
    with relay.backlog(rig, load, {}) as outbox, accounts(rig, load) as db:
        with topic.empty(), relay.started(rig, outbox, load, {}):
            wait_until("the relay", lambda: outbox.sql("SELECT backlog = 0 FROM txbox.routes"))
            with consumer(rig, db, topic, {}) as process:
                wait_until("a message of each partition",
                           lambda: db.sql("SELECT min(next_offset) FROM txbox.kafka_offset"))
                stop(process)
        with (topic.empty(), relay.started(rig, outbox, load, {}),
              consumer(rig, db, topic, {}) as process, db.connect() as connection):
            outbox.sql(put_next(outbox, load, load.keys))
            wait_until("the gaps", lambda: db.sql(
                "SELECT count(*) = (SELECT count(*) FROM txbox.kafka_offset) FROM txbox.gaps"))
            with running(TXBOX, "gap", "fill", "--consumer", "bench", "--from", outbox.url,
                         env={"TXBOX_DATABASE_URL": db.url}):
                figures = drain(lambda: int(connection.execute(APPLIED).fetchall()[0][0]),
                                whole.count, process.pid)
            stop(process)
        verify(db, whole)
    return figures
