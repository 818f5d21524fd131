"""The relays: which outbox each reads, and how it is started."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ContextManager

from .rig import TXBOX, Database, Load, Rig, Settings, pairs, run, running, texts_in
from .topic import Topic


class Relay:
    """txbox, on its default settings."""

    outbox = "txbox"
    wal_level = "replica"
    program = TXBOX

    def create(self, db: Database, tables: int) -> None:
        if self.outbox == "txbox":
            db.migrate(self.program)
        db.load(self.outbox, tables=tables)
        db.load("writer")

    def prepared(self, rig: Rig, load: Load, settings: Settings) -> Database:
        tables = settings.get("tables", 1)

        def make(db: Database) -> None:
            self.create(db, tables)
            if load.traceparents:
                db.load("traceparents")
            db.sql(f"CALL fill({load.count}, {load.keys}, {load.size})", "VACUUM ANALYZE")

        schema = texts_in("schema") if self.outbox == "txbox" else self.outbox
        recipe = (schema, self.program, tables, load.count, load.keys, load.size,
                  load.traceparents)
        return rig.prepared(recipe, make, self.wal_level)

    def backlog(self, rig: Rig, load: Load, settings: Settings) -> ContextManager[Database]:
        return rig.copy(self.prepared(rig, load, settings), load)

    @contextmanager
    def started(self, rig: Rig, db: Database, load: Load, settings: Settings) -> Iterator[int]:
        """Gives the id of the process."""
        with running(self.program, "relay", env=rig.txbox_settings(db, load)) as process:
            yield process.pid


class Poller(Relay):
    outbox = "classic"

    @contextmanager
    def started(self, rig: Rig, db: Database, load: Load, settings: Settings) -> Iterator[int]:
        arguments = {"database": db.url, "linger": 5, "idle_us": 1000, **settings}
        with running(*Topic(rig, load).command("poll", arguments)) as process:
            yield process.pid


class BareCopy(Relay):
    @contextmanager
    def started(self, rig: Rig, db: Database, load: Load, settings: Settings) -> Iterator[int]:
        arguments = {"database": db.url, "linger": 5, **settings}
        with running(*Topic(rig, load).command("copy", arguments)) as process:
            yield process.pid


class Watermill(Relay):
    outbox = "watermill"

    @contextmanager
    def started(self, rig: Rig, db: Database, load: Load, settings: Settings) -> Iterator[int]:
        flags = {"database": db.url, "broker": rig.broker("rabbitmq"), "topic": "bench", **settings}
        with running("build/bench/watermill", *(f"-{flag}" for flag in pairs(flags)),
                     env={"GOGC": 400}) as process:
            yield process.pid


class Debezium(Relay):
    """One Kafka Connect worker serves all runs, so that its JVM stays warm."""

    outbox = "classic"
    wal_level = "logical"
    script = "scripts/servers/debezium.sh"

    def __init__(self, worker: str, java_options: str) -> None:
        self.worker = worker
        self.java_options = java_options

    def create(self, db: Database, tables: int) -> None:
        super().create(db, tables)
        db.sql("CREATE PUBLICATION outbox FOR TABLE outbox",
               f"SELECT pg_create_logical_replication_slot('{db.name}', 'pgoutput')")

    @contextmanager
    def backlog(self, rig: Rig, load: Load, settings: Settings) -> Iterator[Database]:
        """Its backlog is in the WAL, which each run reads again through a copy of one slot."""
        db = self.prepared(rig, load, settings)
        db.drop_slot("outbox")
        if load.count > 0:
            db.sql(f"SELECT pg_copy_logical_replication_slot('{db.name}', 'outbox')")
        else:
            db.sql("ALTER SEQUENCE counter RESTART", "TRUNCATE outbox",
                   "SELECT pg_create_logical_replication_slot('outbox', 'pgoutput')")
        yield db
        db.drop_slot("outbox")

    @contextmanager
    def started(self, rig: Rig, db: Database, load: Load, settings: Settings) -> Iterator[int]:
        rig.server(self.worker, "debezium", "--brokers", rig.broker("kafka"), "--in-front-of",
                   db.url, env={"DEBEZIUM_JAVA_OPTIONS": self.java_options})
        folder = rig.folder / self.worker
        pid = int((folder / "connect.pid").read_text().split()[0])
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # forgets the peak of resident memory
        connector = {
            "database.dbname": db.name,
            "topic.prefix": f"run{next(rig.serial)}",  # so that no offset is remembered
            "transforms.outbox.table.field.event.key": "key",
            "transforms.outbox.route.by.field": "topic",
            "transforms.outbox.route.topic.replacement": "${routedByValue}",
            "producer.override.enable.idempotence": "true",
            **settings,
        }
        try:
            with running(self.script, "capture", folder, "outbox", *pairs(connector)):
                yield pid
        finally:
            run(self.script, "release", folder, "outbox")
