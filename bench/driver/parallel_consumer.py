"""One run of Confluent's Parallel Consumer. One JVM serves all runs, so that it stays warm."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from .consumer_runs import accounts, apply_all, full_topic
from .rig import Figures, Load, Process, Rig, Settings, ask, pairs, running

BUILT = "build/bench/parallel-consumer"
JAVA = ("java", "-Xms2g", "-Xmx2g", "-Xss256k", "-XX:+UseParallelGC", "-XX:-UsePerfData",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", f"{BUILT}:{BUILT}/jars/*")
WARM_UP_RUNS = 2


def consume(jvm: Process, rig: Rig, load: Load, settings: Settings) -> Figures:
    with full_topic(rig, load) as topic, accounts(rig, load) as db:
        url = urlsplit(db.url)
        arguments = {"brokers": urlsplit(rig.broker("kafka")).netloc, "topic": topic.name,
                     "group": db.name, "user": url.username, "password": url.password or "",
                     "database": f"jdbc:postgresql://{url.hostname}:{url.port}/{db.name}"}
        ask(jvm, " ".join(pairs({**arguments, **settings})))
        try:
            return apply_all(db, load, jvm)
        finally:
            ask(jvm, "stop")


def parallel_consumer(rig: Rig, load: Load, settings: Settings) -> Figures:
    @contextmanager
    def warm_jvm() -> Iterator[Process]:
        with running(*JAVA, "CallingConsumer") as jvm:
            for _ in range(WARM_UP_RUNS):
                consume(jvm, rig, load, settings)
            yield jvm

    return consume(rig.shared("JVM", warm_jvm), rig, load, settings)
