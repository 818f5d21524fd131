"""The servers, databases and processes that runs are made of."""

import hashlib
import itertools
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, ContextManager, TypeVar, cast
from urllib.parse import urlsplit

import psycopg

from .span_sink import span_sink

TXBOX = "build/release/txbox"
TOOL = "build/release/bench/bench_tool"
POSTGRES_SETTINGS = ("shared_buffers=1GB", "max_wal_size=8GB", "checkpoint_timeout=30min")
APPLICATION_NAME = "bench driver"
KAFKA_JAVA_OPTIONS = "-Xms1g -Xmx1g -XX:+UseParallelGC"

Settings = Mapping[str, Any]
Figures = dict[str, float]
Process = subprocess.Popen[str]
Shared = TypeVar("Shared")


class Failure(Exception):
    """A run that went wrong, and so has no figure."""


@dataclass(frozen=True)
class Load:
    count: int
    broker: str = "kafka"
    size: int = 256
    keys: int = 1000
    per_second: int = 0
    commit_delay_us: int = 0
    round_trip_us: int = 0
    random_ids: bool = False
    old_claims: int = 0
    replicas: int = 1
    traceparents: bool = False
    spans: bool = False


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def environment(more: Settings) -> dict[str, str]:
    """Settings meant for some real system must not reach a run."""
    own = {name: value for name, value in os.environ.items()
           if not name.startswith(("TXBOX_", "OTEL_"))}
    return own | {name: str(value) for name, value in more.items()}


def run(*command: object, env: Settings = {}, allow: tuple[int, ...] = ()) -> str:
    words = list(map(str, command))
    done = subprocess.run(words, env=environment(env), capture_output=True, text=True)
    if done.returncode not in (0, *allow):
        raise Failure(f"{' '.join(words[:2])}: {done.stderr.strip()}")
    return done.stdout


@contextmanager
def running(*command: object, env: Settings = {}) -> Iterator[Process]:
    """What it has logged is shown only if the run fails."""
    with (TemporaryFile("w+") as log,
          subprocess.Popen(list(map(str, command)), env=environment(env), text=True,
                           stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log) as process):
        try:
            yield process
        except Failure:
            log.seek(0)
            sys.stderr.writelines(log.readlines()[-10:])
            raise
        finally:
            process.kill()


def ask(process: Process, question: str = "") -> str:
    """Writes a line, and reads one."""
    assert process.stdin is not None and process.stdout is not None
    answer = ""
    if process.poll() is None:
        print(question, file=process.stdin, flush=True)
        answer = process.stdout.readline()
    if not answer:
        raise Failure("a process ended before it answered")
    return answer


def pairs(settings: Settings) -> list[str]:
    return [f"{name}={int(value) if isinstance(value, bool) else value}"
            for name, value in settings.items()]


def texts_in(folder: str) -> list[str]:
    return [path.read_text() for path in sorted(Path(folder).rglob("*.sql"))]


def wait_until(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 180
    while not condition():
        if time.monotonic() > deadline:
            raise Failure(f"gave up waiting for {what}")
        time.sleep(0.05)


class Database:
    def __init__(self, url: str) -> None:
        self.url = url
        self.name = url.rpartition("/")[2]

    def connect(self) -> psycopg.Connection[Any]:
        return psycopg.connect(self.url, autocommit=True, application_name=APPLICATION_NAME)

    def sql(self, *statements: str) -> Any:
        """The first value of the last statement, if it has one."""
        with self.connect() as connection:
            for statement in statements:
                cursor = connection.execute(statement)
            row = cursor.fetchone() if cursor.description else None
        return row[0] if row else None

    def load(self, script: str, **variables: int) -> None:
        run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", f"--file=bench/sql/{script}.sql",
            *(f"--set={pair}" for pair in pairs(variables)), self.url)

    def migrate(self, program: str = TXBOX) -> None:
        run(program, "migrate", env={"TXBOX_DATABASE_URL": self.url})

    def sibling(self, name: str) -> "Database":
        return Database(f"{self.url.rpartition('/')[0]}/{name}")

    def drop_slot(self, name: str) -> None:
        slot = f"FROM pg_replication_slots WHERE slot_name = '{name}'"
        wait_until(f"the slot {name}", lambda: not self.sql(f"SELECT active {slot}"))
        self.sql(f"SELECT pg_drop_replication_slot(slot_name) {slot}")


class Rig:
    """Starts each server when it is first needed. What is already in the folder is used again."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.urls: dict[str, str] = {}
        self.serial = itertools.count(time.time_ns() // 1000)
        self.cleanup = ExitStack()
        self.kept: dict[object, object] = {}

    def shared(self, name: object, make: Callable[[], ContextManager[Shared]]) -> Shared:
        """Made at its first use, and kept for later runs until `cleanup` is closed."""
        if name not in self.kept:
            self.kept[name] = self.cleanup.enter_context(make())
        return cast(Shared, self.kept[name])

    def server(self, name: str, script: str, *options: str, env: Settings = {}) -> str:
        if name not in self.urls:
            command = (f"scripts/servers/{script}.sh", "start", self.folder / name, *options)
            self.urls[name] = run(*command, env=env).strip()
        return self.urls[name]

    def broker(self, kind: str, replicas: int = 1) -> str:
        env = {"KAFKA_JAVA_OPTIONS": KAFKA_JAVA_OPTIONS}
        if replicas == 1:
            return self.server(kind, kind, env=env)
        return self.server(f"{kind}-{replicas}", kind, "--brokers", str(replicas), env=env)

    def postgres(self, wal_level: str = "replica") -> Database:
        """Logical decoding has its own server, so that its slots and WAL burden nobody else."""
        settings = (*POSTGRES_SETTINGS, f"wal_level={wal_level}")
        options = (word for setting in settings for word in ("--set", setting))
        return Database(self.server(f"postgres-{wal_level}", "postgres", *options))

    def prepared(self, recipe: object, make: Callable[[Database], object],
                 wal_level: str = "replica") -> Database:
        """A database that is made once for each recipe."""
        digest = hashlib.sha256(repr([recipe, texts_in("bench/sql")]).encode())
        server = self.postgres(wal_level)
        db = server.sibling(f"prepared_{digest.hexdigest()[:16]}")
        is_ready = f"SELECT datistemplate FROM pg_database WHERE datname = '{db.name}'"
        if not server.sql(is_ready):
            server.drop_slot(db.name)
            server.sql(f"DROP DATABASE IF EXISTS {db.name}", f"CREATE DATABASE {db.name}")
            make(db)
            server.sql(f"ALTER DATABASE {db.name} IS_TEMPLATE true")
        return db

    @contextmanager
    def copy(self, template: Database, load: Load) -> Iterator[Database]:
        """Copying by files also makes a checkpoint, so every run starts right after one."""
        server, db = template.sibling("postgres"), template.sibling(f"run_{next(self.serial)}")
        server.sql(f"CREATE DATABASE {db.name} TEMPLATE {template.name} STRATEGY FILE_COPY",
                   f"ALTER DATABASE {db.name} SET commit_delay = {load.commit_delay_us}",
                   f"ALTER DATABASE {db.name} SET commit_siblings = 0")
        try:
            with self.distant(db, load) if load.round_trip_us else nullcontext(db) as reached:
                yield reached
        finally:
            server.sql(f"DROP DATABASE {db.name} WITH (FORCE)")

    @contextmanager
    def distant(self, db: Database, load: Load) -> Iterator[Database]:
        port, near = urlsplit(db.url).port, run("scripts/servers/scratch.sh", "port", self.folder)
        arguments = {"listen": int(near), "port": port, "round_trip_us": load.round_trip_us}
        with running(TOOL, "delay", *pairs(arguments)) as proxy:
            assert proxy.stdout is not None
            yield Database(db.url.replace(f":{port}/", f":{int(proxy.stdout.readline())}/"))

    def txbox_settings(self, db: Database, load: Load) -> Settings:
        settings = {"TXBOX_DATABASE_URL": db.url,
                    "TXBOX_BROKER_URL": self.broker(load.broker, load.replicas)}
        if load.spans:
            settings["OTEL_EXPORTER_OTLP_ENDPOINT"] = self.shared("spans", span_sink)
        return settings
